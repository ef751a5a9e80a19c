#include "os/windows/thread_locals.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "os/host_scope.h"
#include "support/error.h"

extern "C" ULONG _tls_index;  // This DLL's.

namespace orclink::os::windows {
namespace {

struct RuntimeVariables {
  int32_t epoch = kStaticIsReady;  // _Init_thread_epoch
  bool is_constructed = false;     // __tls_guard
};

constinit thread_local RuntimeVariables own_runtime_variables = {.is_constructed = true};

uint64_t BlockOnThisThread(uint32_t index) {
  constexpr DWORD kTableOfBlocks = 0x58;  // In the thread's environment block.
  return AsPointer<const uint64_t*>(__readgsqword(kTableOfBlocks))[index];
}

std::shared_ptr<format::TlsBlock> MakeBlock(const format::TlsPlan& plan) {
  // The runtime's variables go first, so that the zeros at the end need no room in the file.
  const uint64_t start = AlignUp(sizeof(RuntimeVariables), plan.alignment);
  std::string values(start, '\0');
  WriteAs(values.data(), kStaticIsReady);
  values += BytesOf(plan.initial_values);
  return std::make_shared<format::TlsBlock>(values, start + plan.size,
                                            std::max<uint64_t>(plan.alignment, 8), start);
}

}  // namespace

void ConstructOnThisThread(const format::TlsBlock& block) {
  auto* variables = AsPointer<RuntimeVariables*>(BlockOnThisThread(block.carrier.index()));
  if (std::exchange(variables->is_constructed, true)) return;
  for (const uint64_t constructor : block.constructors) AsPointer<void (*)()>(constructor)();
}

bool IsRuntimeThreadLocal(std::string_view name) {
  return name == "_Init_thread_epoch" || name == "__tls_guard";
}

std::shared_ptr<format::TlsBlock> ChooseThreadBlock(format::TlsPlan& plan) {
  std::shared_ptr<format::TlsBlock> block;
  for (const format::TlsPlan::Use& use : plan.uses) {
    if (!use.host_symbol.empty() && !IsRuntimeThreadLocal(use.host_symbol)) {
      Fail("nothing defines the thread-local ", Demangled(use.host_symbol));
    }
    if (!use.block) continue;
    if (plan.has_block || block) {
      Fail(
          "it uses thread-locals of more than one link, which code for Windows cannot do; link the "
          "objects that define them together with those that use them");
    }
    block = use.block->shared_from_this();
  }
  if (plan.has_block) block = MakeBlock(plan);

  const uint64_t runtime_offset =
      block ? 0 : AsAddress(&own_runtime_variables) - BlockOnThisThread(_tls_index);
  for (format::TlsPlan::Use& use : plan.uses) {
    if (use.host_symbol.empty()) {
      use.block_offset = block ? block->image_offset : 0;
    } else {
      use.block_offset =
          runtime_offset +
          (use.host_symbol == "__tls_guard" ? offsetof(RuntimeVariables, is_constructed) : 0);
    }
  }
  for (format::TlsPlan::Entry& entry : plan.entries)
    entry.words[0] = block ? block->carrier.index() : _tls_index;
  return block;
}

}  // namespace orclink::os::windows

uint64_t orclink::os::AddressInThisThread(const format::TlsBlock& /*block*/) { return 0; }
