#include "link/tables.h"

#include "support/bytes.h"

namespace orclink::link {
namespace {

using format::Referent;

size_t TlsEntrySize(Referent referent) {
  return referent == Referent::kTlsThreadOffsetEntry ? 8 : 16;
}

}  // namespace

Target Table::Append(std::string_view bytes) {
  if (content.empty()) {
    content.reserve(256);
    fixups.reserve(24);
  }
  const uint64_t offset = AlignUp(content.size(), 8);
  content.resize(offset);
  content += bytes;
  return {&chunk, offset};
}

Target Table::Append(const cpu::Template& code, Target target) {
  const Target start = Append(code.code);
  for (const cpu::Template::Hole& hole : code.holes) {
    fixups.push_back({hole.operand, static_cast<uint32_t>(start.offset + hole.offset),
                      target + int64_t{hole.addend}});
  }
  return start;
}

Target Table::AppendPointer(Target target) {
  const Target entry = Append({"\0\0\0\0\0\0\0\0", 8});
  fixups.emplace_back() = {cpu::kPointer, static_cast<uint32_t>(entry.offset), target};
  return entry;
}

void Table::Finish() {
  chunk.content = content.data();
  chunk.size = content.size();
  chunk.fixups = fixups;
}

Target Tables::GotEntryFor(Symbol& symbol) {
  if (symbol.got_entry == Symbol::kNone) symbol.got_entry = got.AppendPointer(symbol.target).offset;
  return {&got.chunk, symbol.got_entry};
}

Target Tables::StubFor(Symbol& symbol) {
  if (symbol.stub == Symbol::kNone)
    symbol.stub = stubs.Append(cpu_.stub, GotEntryFor(symbol)).offset;
  return {&stubs.chunk, symbol.stub};
}

Symbol& Tables::WithAddend(const Symbol& symbol, int64_t addend) {
  Symbol*& stand_in = stand_ins_[{AsAddress(&symbol), addend}];
  if (!stand_in) {
    stand_in = &(allocator_.New<Symbol>() = symbol);
    stand_in->target.offset += addend;
    stand_in->got_entry = stand_in->stub = Symbol::kNone;
  }
  return *stand_in;
}

Target Tables::AddIndirectFunction(Target resolver, uint64_t lazy_resolver) {
  const Target slot = indirect_slots.AppendPointer(Absolute(lazy_resolver));
  indirect_slots.AppendPointer(resolver);
  return stubs.Append(cpu_.indirect_stub, slot);
}

Tables::TlsOffsets Tables::UseBlockOf(const Symbol& symbol) {
  format::TlsPlan::Use use;
  if (symbol.foreign) {
    use.block = symbol.foreign->image->thread_locals.get();
  } else if (symbol.origin == Symbol::Origin::kImport ||
             symbol.origin == Symbol::Origin::kNowhere) {
    use.host_symbol = symbol.name.text();
  }
  const auto [known, is_new] = tls_blocks_.try_emplace({AsAddress(use.block), use.host_symbol});
  if (is_new) {
    known->second = {static_cast<uint32_t>(tls_plan.uses.size()), &allocator_.New<Chunk>(),
                     &allocator_.New<Chunk>()};
    tls_plan.uses.push_back(use);
  }
  return known->second;
}

Target Tables::ThreadLocalTarget(Referent referent, const Symbol& symbol) {
  // Descriptor code finds the local-dynamic block through a symbol that the linker defines.
  const bool is_block =
      referent == Referent::kTlsBlockEntry ||
      (referent == Referent::kTlsDescriptorEntry && symbol.origin == Symbol::Origin::kLinker);
  format::TlsPlan::Entry entry{referent, format::TlsPlan::kLocalDynamicBlock};
  if (!is_block) {
    const TlsOffsets offsets = UseBlockOf(symbol);
    entry = {referent, offsets.use, symbol.target.address()};
    format::TlsPlan::Use& use = tls_plan.uses[offsets.use];
    use.needs_block_offset |= referent == Referent::kTlsBlockOffset;
    use.needs_thread_offset |= referent == Referent::kTlsThreadOffset;
    if (referent == Referent::kTlsBlockOffset) return {offsets.block_offset, entry.offset};
    if (referent == Referent::kTlsThreadOffset) return {offsets.thread_offset, entry.offset};
  }
  const auto [known, is_new] =
      tls_entry_of_symbol_.try_emplace({is_block ? 0 : AsAddress(&symbol), referent});
  if (is_new) {
    known->second = got.Append(BytesOf(entry.words).substr(0, TlsEntrySize(referent)));
    tls_plan.entries.push_back(entry);
    tls_entry_offsets_.push_back(known->second.offset);
  }
  return known->second;
}

void Tables::TakeThreadLocalAnswers() {
  for (const auto& [key, offsets] : tls_blocks_) {
    offsets.block_offset->address = tls_plan.uses[offsets.use].block_offset;
    offsets.thread_offset->address = tls_plan.uses[offsets.use].thread_offset;
  }
  for (size_t index = 0; index < tls_plan.entries.size(); ++index) {
    const format::TlsPlan::Entry& entry = tls_plan.entries[index];
    std::memcpy(got.content.data() + tls_entry_offsets_[index], entry.words.data(),
                TlsEntrySize(entry.referent));
  }
}

}  // namespace orclink::link
