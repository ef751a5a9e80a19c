// orclink-llvm-reader < BITCODE > ANSWER
//
// LLVM's bitcode reader trusts its input: a flipped bit can make it write out of bounds, loop, or
// ask for all memory. So the library has this program turn bitcode into text, whose parser does
// check, and loses nothing if it dies.
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/MemoryBuffer.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "bitcode_reader/disassemble.h"
#include "bitcode_reader/examine.h"

namespace {

[[noreturn]] void Finish(llvm::StringRef text, llvm::StringRef end = "") {
  llvm::outs() << text << end;
  llvm::outs().flush();
  std::_Exit(0);
}

void LimitResources(rlim_t input_bytes) {
  const auto lower = [](auto resource, rlim_t most) {
    rlimit limit = {};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
    setrlimit(resource, &limit);
  };
  lower(RLIMIT_CORE, 0);
  lower(RLIMIT_AS, (rlim_t{1} << 30) + 256 * input_bytes);
  lower(RLIMIT_CPU, 5 + input_bytes / 100'000);
}

}  // namespace

int main() {
  llvm::outs() << orclink_llvm::kStarted;
  llvm::outs().flush();
  const auto fail = [](void*, const char* reason, bool) {
    Finish(reason, orclink_llvm::kEndOfError);
  };
  llvm::install_fatal_error_handler(fail);
  llvm::install_bad_alloc_error_handler(fail);
  // That step treats a broken module as fatal, and the library has a better report.
  const std::array options = {"", "-disable-auto-upgrade-debug-info"};
  llvm::cl::ParseCommandLineOptions(options.size(), options.data());

  const auto input = llvm::MemoryBuffer::getSTDIN();
  if (!input) Finish(input.getError().message(), orclink_llvm::kEndOfError);
  LimitResources((*input)->getBufferSize());
  const std::string answer = orclink_llvm::Disassemble((*input)->getBuffer());
  if (llvm::StringRef text = answer; text.consume_back(orclink_llvm::kEndOfIr)) {
    const auto fault = orclink_llvm::Examine(text.str());
    if (fault) Finish(*fault, orclink_llvm::kEndOfError);
  }
  Finish(answer);
}
