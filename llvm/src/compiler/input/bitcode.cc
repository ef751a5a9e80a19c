// The child is spawned, not forked, so the host's memory is not copied and its fork handlers do not
// run. It talks through files, since a pipe would stay open in any process that the host forks
// meanwhile. Its exit status is not needed, since a host that handles SIGCHLD may take it first.
#include "compiler/input/bitcode.h"

#include <dlfcn.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <stdexcept>

#include "bitcode_reader/disassemble.h"
#include "compiler/guard.h"

namespace orclink_llvm {
namespace {

// Found as the library is opened, since its own path may be relative to a folder that is left.
const std::string* const reader_path = [] {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&IsBitcode), &library);
  std::error_code error;
  const auto path = std::filesystem::canonical(library.dli_fname, error);
  return new std::string(path.parent_path() / "orclink-llvm-reader");
}();

// Returns the answer less its start, or nothing if the reader could not be started.
std::optional<std::string> AskReader(std::string_view bitcode) {
  llvm::SmallString<128> input, output;
  if (llvm::sys::fs::createTemporaryFile("orclink-llvm", "bc", input)) return std::nullopt;
  const llvm::FileRemover remove_input(input);
  if (llvm::sys::fs::createTemporaryFile("orclink-llvm", "ll", output)) return std::nullopt;
  const llvm::FileRemover remove_output(output);
  if (!(std::ofstream(input.c_str(), std::ios::binary) << bitcode << std::flush)) {
    return std::nullopt;
  }
  // It needs the host's C++ runtime, but not the tools that the host preloads.
  const char* search_path = std::getenv("LD_LIBRARY_PATH");
  const std::string setting = std::string("LD_LIBRARY_PATH=") + (search_path ? search_path : "");
  const llvm::StringRef environment = setting;
  llvm::sys::ExecuteAndWait(*reader_path, {*reader_path}, llvm::ArrayRef(environment),
                            {input.str(), output.str(), llvm::StringRef()});
  const auto answer = llvm::MemoryBuffer::getFile(output);
  if (!answer || !(*answer)->getBuffer().starts_with(kStarted)) return std::nullopt;
  return (*answer)->getBuffer().drop_front(kStarted.size()).str();
}

}  // namespace

bool IsBitcode(std::string_view ir) {
  const llvm::StringRef bytes = ir;
  return bytes.size() >= 4 && llvm::isBitcode(bytes.bytes_begin(), bytes.bytes_end());
}

std::string BitcodeToText(std::string_view bitcode, const std::string& name) {
  std::optional<std::string> answer = AskReader(bitcode);
  // A sandbox may forbid new processes or files, and sound bitcode must still load there.
  if (!answer) RunGuarded([&] { answer = Disassemble(bitcode); });
  llvm::StringRef text = *answer;
  if (text.consume_back(kEndOfIr)) {
    answer->resize(text.size());
    return std::move(*answer);
  }
  if (!text.consume_back(kEndOfError)) {
    text = "LLVM's reader crashed on it, or ran out of time, memory or temporary space";
  }
  throw std::invalid_argument(name + ": bad bitcode: " + text.str());
}

}  // namespace orclink_llvm
