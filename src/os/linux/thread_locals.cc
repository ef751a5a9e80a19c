// An image's thread-locals become the PT_TLS of a carrier, and the dynamic relocations that a
// shared library would have for them become its queries. glibc's answers go into the image's GOT,
// so the code runs exactly as it would in a shared library.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>

#include "os/host_scope.h"
#include "os/linux/carrier.h"
#include "os/linux/cpu/host.h"
#include "os/linux/host_scope.h"
#include "os/linux/process_scope.h"
#include "os/pages.h"

extern "C" void* __tls_get_addr(uint64_t* module_and_offset);

struct orclink::format::TlsBlock {
  std::string symbol;  // What other carriers call the block.
  std::optional<os::Carrier> carrier;
};

namespace orclink::os {
namespace {

using format::Referent;
using format::TlsPlan;

constinit std::atomic<uint64_t> next_serial = 1;  // Makes carriers' symbols unique.

// A carrier's queries, each with the place for its answer.
class TlsQueries {
 public:
  TlsQueries(TlsPlan& plan, const LinuxScope& host) : plan_(plan) {
    for (const TlsPlan::Use& use : plan.uses) {
      const format::TlsBlock* block = use.block;
      if (block) carrier.needed.push_back(block->carrier->path);
      symbols_.push_back(block ? CarrierPlan::Reference{block->symbol}
                               : host.ReferenceTo(use.host_symbol));
      uses_host_ |= !use.host_symbol.empty();
    }
    if (uses_host_) std::ranges::move(host.NeededPaths(), std::back_inserter(carrier.needed));
    AskForOffsets();
    for (TlsPlan::Entry& entry : plan.entries) AskForEntry(entry);
  }

  void TakeAnswers(const Carrier& opened) {
    for (size_t query = 0; query < answers_.size(); ++query)
      std::ranges::copy_n(opened.Answer(query), std::ssize(answers_[query]),
                          answers_[query].begin());
    for (TlsPlan::Use& use : plan_.uses) {
      if (use.needs_block_offset)
        use.block_offset = base_offset_ + use.thread_offset - plan_.uses[base_].thread_offset;
    }
  }

  CarrierPlan carrier;

 private:
  void Ask(uint32_t type, uint32_t use, uint64_t offset, std::span<uint64_t> answer) {
    if (use == TlsPlan::kLocalDynamicBlock) use = base_;
    carrier.queries.push_back(
        {type, use < symbols_.size() ? symbols_[use] : CarrierPlan::Reference{}, offset});
    answers_.push_back(answer);
  }

  // Local-dynamic code finds one block, the base, and adds constants to its address. A growing
  // library's later link may use an earlier link's hidden variables in that way. If the code uses
  // several blocks, their distances are the same in every thread only when all are in static TLS.
  void AskForOffsets() {
    const bool has_several =
        std::ranges::count(plan_.uses, true, &TlsPlan::Use::needs_block_offset) > 1;
    for (uint32_t index = 0; index < plan_.uses.size(); ++index) {
      TlsPlan::Use& use = plan_.uses[index];
      if (use.needs_thread_offset || (use.needs_block_offset && has_several))
        Ask(machine_.tls_thread_offset, index, 0, {&use.thread_offset, 1});
      if (!use.needs_block_offset || base_ != TlsPlan::kLocalDynamicBlock) continue;
      base_ = index;
      Ask(machine_.tls_block_offset, index, 0, {&base_offset_, 1});
    }
  }

  void AskForEntry(TlsPlan::Entry& entry) {
    const std::span words(entry.words);
    if (entry.referent == Referent::kTlsDescriptorEntry)
      return Ask(machine_.tls_descriptor, entry.use, entry.offset, words);
    if (entry.referent == Referent::kTlsThreadOffsetEntry)
      return Ask(machine_.tls_thread_offset, entry.use, entry.offset, words.first(1));
    Ask(machine_.tls_module, entry.use, 0, words.first(1));
    if (entry.referent == Referent::kTlsIndexEntry)
      Ask(machine_.tls_block_offset, entry.use, entry.offset, words.last(1));
  }

  const format::elf::Machine& machine_ = HostMachine();
  TlsPlan& plan_;
  std::vector<CarrierPlan::Reference> symbols_;  // For each use.
  std::vector<std::span<uint64_t>> answers_;
  bool uses_host_ = false;
  uint32_t base_ = TlsPlan::kLocalDynamicBlock;
  uint64_t base_offset_ = 0;
};

}  // namespace

std::shared_ptr<format::TlsBlock> LinuxScope::CreateThreadLocals(TlsPlan& plan,
                                                                 bool may_be_shared) {
  auto block = std::make_shared<format::TlsBlock>();
  TlsQueries queries(plan, *this);
  CarrierPlan& carrier = queries.carrier;
  if (plan.has_block || std::ranges::any_of(carrier.queries, [](const auto& query) {
        return query.symbol.name.empty();
      })) {
    carrier.segment_type = PT_TLS;
    carrier.segment_content = BytesOf(plan.initial_values);
    carrier.segment_size = std::max<uint64_t>(plan.size, 1);
    carrier.segment_alignment = std::max<uint64_t>(plan.alignment, 8);
    block->symbol = Concat("__orclink_tls_block_", next_serial++);
    carrier.exports = {{block->symbol, 0, carrier.segment_size, false, true}};
    std::ranges::copy_if(exports, std::back_inserter(carrier.exports), &Export::is_thread_local);
    // A later link may need this block in static TLS, and a block that is in use cannot move there.
    // A TLS descriptor makes glibc put the block there now, if optional static TLS has room.
    if (may_be_shared) carrier.queries.push_back({HostMachine().tls_descriptor});
  }
  block->carrier.emplace(carrier, [&](const std::string& reason) {
    if (std::ranges::count(carrier.queries, HostMachine().tls_thread_offset,
                           &CarrierPlan::Query::type) == 0) {
      return OutOfMemory(Concat("set up its thread-locals (", reason, ")"));
    }
    return Error(
        "no room is left in static TLS, which initial-exec and local-exec thread-locals need, or "
        "the variable is already in use outside it; compile with -fPIC and the default TLS model, "
        "or raise glibc.rtld.optional_static_tls in GLIBC_TUNABLES");
  });
  if (carrier.exports.size() > 1) exporting_carrier_ = block->carrier->path;
  queries.TakeAnswers(*block->carrier);
  return block;
}

uint64_t AddressInThisThread(const format::TlsBlock& block) {
  std::array<uint64_t, 2> index = {};
  dlinfo(block.carrier->handle(), RTLD_DI_TLS_MODID, index.data());
  return AsAddress(__tls_get_addr(index.data()));
}

}  // namespace orclink::os
