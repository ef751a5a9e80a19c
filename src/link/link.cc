#include "link/link.h"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "link/diagnostics.h"

namespace orclink::link {

Link::Link(const format::Format& format, format::Inputs inputs, Environment& environment,
           const EarlierLinks* earlier)
    : format_(format),
      inputs_(std::move(inputs)),
      environment_(environment),
      earlier_(earlier),
      workers_(environment.workers),
      symbols_(earlier, environment, workers_),
      tables_(format.cpu(), allocator_) {}

// A large link's memory would take one thread a twentieth of the link's time to free.
Link::~Link() {
  if (!Loop::IsWorthThreads(sections_.code_bytes)) return;
  try {
    std::vector<std::string_view> members;
    for (const InputFile* file : symbols_.files) {
      if (file->object->buffer.sparse) members.push_back(file->object->buffer.bytes);
    }
    workers_.DiscardMemory(std::move(members));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the owners free it anyway.
  }
}

MemoryNeeds Link::Plan(FunctionRef<void(const Error&)> report) {
  const cpu::Cpu& cpu = format_.cpu();
  symbols_.Resolve(inputs_);
  if (const std::string duplicates = symbols_.DescribeDuplicates(); !duplicates.empty())
    report(Error(duplicates));
  imports_ = FindImports(symbols_, format_, environment_, workers_);
  ShareSingletons(symbols_, format_, environment_, imports_, workers_);
  CloseArchives();
  sections_ = CollectSections(symbols_, cpu, tables_, workers_);
  AssignTargets(symbols_, imports_, format_, environment_, sections_, tables_, workers_);
  scan_ = ScanRelocations(sections_, cpu, environment_, tables_, workers_);
  if (!scan_.undefined_uses.empty()) {
    report(Error(DescribeUndefinedSymbols(scan_.undefined_uses, symbols_.files, inputs_, earlier_,
                                          environment_),
                 Error::Kind::kUndefinedSymbol));
  }
  layout_ = LayOut(sections_, scan_, cpu, environment_.page_size, allocator_);
  layout_.needs.frame_count = scan_.unwind_records.size();
  return layout_.needs;
}

// The indexes of large archives take much memory. Only later links and the hints for undefined
// symbols would still use them.
void Link::CloseArchives() {
  const auto is_read_in_parts = [](const auto& placed) {
    return placed.archive->is_read_in_parts();
  };
  const auto is_undefined = [](const Symbol* symbol) {
    return symbol->origin == Symbol::Origin::kNowhere && symbol->is_required;
  };
  if (earlier_ || std::ranges::none_of(inputs_.archives, is_read_in_parts) ||
      std::ranges::any_of(symbols_.globals, is_undefined))
    return;
  symbols_.EndSearch();
  for (const auto& placed : inputs_.archives) open_files_.push_back(placed.archive->file());
  std::erase_if(inputs_.archives, is_read_in_parts);
}

Result Link::Write(const Placement& placement, Definitions& definitions, std::string_view label,
                   FunctionRef<void(const SectionCopy&)> copy,
                   FunctionRef<void(format::TlsPlan&)> create_thread_locals) {
  AssignAddresses(layout_, sections_, placement.code, placement.data);
  layout_.image_base = placement.image_base != 0 ? placement.image_base : placement.code.begin;
  if (sections_.image_base) sections_.image_base->address = layout_.image_base;
  Result result = DescribeImage(layout_, scan_, tables_, environment_.page_size);
  ListDefinitions(symbols_, label, definitions, workers_);
  definitions_ = &definitions;
  // The initial values may hold addresses, and must be final before any thread gets a copy.
  for (Chunk* chunk : sections_.thread_locals) {
    if (chunk->content) WriteChunks({&chunk, 1}, placement, copy);
  }
  create_thread_locals(tables_.tls_plan);
  tables_.TakeThreadLocalAnswers();
  WriteSegments(placement, copy);
  result.initializers = ListInitializers();
  return result;
}

char* Link::OutputOf(const Chunk& chunk, const Placement& placement) {
  if (chunk.segment == Segment::kThreadLocal)
    return tables_.tls_plan.initial_values.data() + chunk.address;
  if (layout_[chunk.segment].is_with_code)
    return placement.code_bytes + (chunk.address - layout_.code.begin);
  return layout_.data.empty() ? nullptr
                              : placement.data_bytes + (chunk.address - layout_.data.begin);
}

// The chunks are of one file, or of none. The content of a sparse buffer goes straight from the
// file to the image.
void Link::WriteChunks(std::span<Chunk* const> chunks, const Placement& placement,
                       FunctionRef<void(const SectionCopy&)> copy) {
  std::vector<BufferPiece> unread;
  for (Chunk* chunk : chunks) {
    char* const output = chunk->output = OutputOf(*chunk, placement);
    const std::string_view content(chunk->content, chunk->content ? chunk->size : 0);
    if (content.empty()) {
      if (chunk->segment == Segment::kCode) std::fill_n(output, chunk->size, 0);
    } else if (!chunk->file) {
      std::ranges::copy(content, output);
    } else if (chunk->file->object->buffer.sparse) {
      unread.push_back({content, output});
    } else {
      copy({chunk->file->object->buffer, content, output, chunk->may_stay_in_file});
    }
  }
  if (!unread.empty()) chunks.front()->file->object->ReadPieces(unread);
  for (const Chunk* chunk : chunks) {
    if (!chunk->fixups.empty()) ApplyFixups(*chunk, layout_, tables_, format_.cpu());
  }
}

void Link::WriteFile(const InputFile& file, const Placement& placement,
                     FunctionRef<void(const SectionCopy&)> copy, BumpAllocator& allocator) {
  Chunk** const chunks = allocator.Reserve<Chunk*>(file.chunks.size());
  size_t count = 0;
  for (Chunk* chunk : file.chunks) {
    if (chunk && chunk->segment < Segment::kThreadLocal) chunks[count++] = chunk;
  }
  WriteChunks({chunks, count}, placement, copy);
}

void Link::PrefaultCode(std::span<InputFile* const> files, const Placement& placement) const {
  AddressRange code;
  for (const InputFile* file : files) {
    for (const Chunk* chunk : file->chunks) {
      if (chunk && chunk->segment == Segment::kCode && !chunk->first_gathered)
        code = {code.empty() ? chunk->address : code.begin, chunk->address + chunk->size};
    }
  }
  if (code.empty()) return;
  environment_.workers.prefault(
      {placement.code_bytes + (code.begin - layout_.code.begin), code.size()});
}

void Link::WriteSegments(const Placement& placement, FunctionRef<void(const SectionCopy&)> copy) {
  // Reused code pages hold stale bytes, and gaps between constants must read as zeros.
  const uint64_t constants = layout_[Segment::kConstants].range.begin - layout_.code.begin;
  std::fill(placement.code_bytes + constants, placement.code_bytes + layout_.needs.code_size, 0);
  const Loop loop{symbols_.files.size(),
                  layout_.needs.code_size + sections_.chunks.size() * Loop::kBytesPerItem};
  workers_.Run(loop, [&](Batch batch) {
    if (Loop::IsWorthThreads(layout_.needs.code_size))
      PrefaultCode(batch.Of(symbols_.files), placement);
    for (const InputFile* file : batch.Of(symbols_.files))
      WriteFile(*file, placement, copy, batch.allocator);
  });
  const auto is_made_by_linker = [](const Chunk& chunk) {
    return !chunk.file && chunk.segment < Segment::kThreadLocal;
  };
  workers_.ForEachIf(sections_.chunks, is_made_by_linker,
                     [&](Chunk& chunk) { WriteChunks(std::array{&chunk}, placement, copy); });
  if (sections_.header) format_.WriteHeader(sections_.header->output, layout_.code, layout_.data);
}

std::vector<std::string_view> Link::ListDeferredImports() const {
  std::vector<std::string_view> names;
  for (const BoundImport& bound : imports_) {
    if (bound.deferred) names.push_back(bound.symbol->name.text());
  }
  return names;
}

// ScanRelocations allows only whole pointers to deferred imports, so no fixup can overflow.
void Link::BindDeferredImports(std::span<const uint64_t> addresses) {
  const uint64_t* next = addresses.data();
  for (const BoundImport& bound : imports_) {
    if (bound.deferred) bound.deferred->address = *next++;
  }
  // Outside the image lie absolute addresses, and placeholders such as a deferred import's.
  const auto has_placeholder = [](const Fixup& fixup) {
    return fixup.target.is_outside() && fixup.target.base != &kAddressZero;
  };
  for (const Chunk* chunk : sections_.chunks) {
    if (std::ranges::any_of(chunk->fixups, has_placeholder))
      ApplyFixups(*chunk, layout_, tables_, format_.cpu());
  }
}

const Definition* Link::Find(Name name) const {
  const Symbol* symbol = definitions_ ? symbols_.Find(name) : nullptr;
  return symbol && symbol->definition != Symbol::kNone ? &definitions_->list[symbol->definition]
                                                       : nullptr;
}

bool Link::IsSectionReferenced(Name name) const {
  const Chunk* section = symbols_.Find(name)->chunk;
  const auto refers = [&](const Chunk* chunk) {
    return std::ranges::any_of(chunk->fixups,
                               [&](const Fixup& fixup) { return fixup.target.base == section; });
  };
  // The sections of one output name can also be reached from each other's addresses.
  return !section || section->first_gathered ||
         std::ranges::count(symbols_.globals, section, &Symbol::chunk) > 1 ||
         std::ranges::any_of(sections_.chunks, refers);
}

void Link::ForEachImport(ImportVisitor visit) const {
  for (const auto& [symbol, import, deferred] : imports_) {
    if (symbol->is_referenced) visit(symbol->name, import, !symbol->is_required && !symbol->file);
  }
}

void Link::ForEachMissingImport(ImportVisitor visit) const {
  for (const Symbol* symbol : symbols_.globals) {
    if (symbol->origin == Symbol::Origin::kNowhere && symbol->is_referenced) {
      visit(symbol->name, {}, !symbol->is_required);
    }
  }
}

std::vector<const format::Object*> Link::ListObjects() const {
  std::vector<const format::Object*> objects;
  objects.reserve(symbols_.files.size());
  for (const InputFile* file : symbols_.files) objects.push_back(file->object);
  return objects;
}

std::vector<format::PlacedObject> Link::ListPlacedObjects() const {
  std::vector<format::PlacedObject> objects;
  for (const InputFile* file : symbols_.files) {
    format::PlacedObject& placed = objects.emplace_back(format::PlacedObject{file->object});
    for (const Chunk* chunk : file->chunks) {
      const bool is_placed = chunk && chunk->segment != Segment::kOutside;
      placed.section_addresses.push_back(is_placed ? std::optional(chunk->address) : std::nullopt);
    }
    for (const Symbol* symbol : file->symbols) {
      uint64_t& address = placed.symbol_addresses.emplace_back();
      if (symbol && symbol->chunk) {
        address = symbol->chunk->address + symbol->value;
      } else if (symbol && symbol->target.base) {
        address = symbol->target.address();
      }
    }
  }
  return objects;
}

Summary Link::Summarize() const {
  Summary summary;
  for (const Symbol* symbol : symbols_.globals) {
    if (symbol->chunk && symbol->chunk->segment == Segment::kCode && !symbol->is_hidden())
      summary.visible_functions.push_back(symbol->name.text());
  }
  for (const Chunk* chunk : sections_.chunks)
    (chunk->segment == Segment::kCode ? summary.code_bytes : summary.data_bytes) += chunk->size;
  return summary;
}

void Link::AddTo(EarlierLinks& earlier) const {
  // All that can fail comes first. An archive that is listed but not yet indexed is harmless.
  std::vector<Name> groups;
  groups.reserve(symbols_.groups.size());
  for (const auto& [name, unused] : symbols_.groups)
    groups.push_back(name.MovedTo(earlier.group_names.Copy(name.text()).data()));
  earlier.groups.Reserve(earlier.groups.size() + groups.size());
  std::vector<const format::Archive*> archives;
  size_t symbol_count = earlier.archive_symbols.size();
  for (const auto& [archive, objects_before, is_whole] : inputs_.archives) {
    if (is_whole || earlier.archives[archive]) continue;
    archives.push_back(archive.get());
    symbol_count += archive->index().size();
  }
  earlier.archive_symbols.Reserve(symbol_count);

  for (const Name& name : groups) earlier.groups.Insert(name);
  for (const format::Archive* archive : archives) {
    for (const auto& [name, member] : archive->index()) {
      earlier.archive_symbols.Insert(
          name, {member, earlier.member_count + (member - archive->members().data())});
    }
    earlier.member_count += archive->members().size();
  }
  for (const auto& placed : inputs_.archives) {
    if (!placed.is_whole) earlier.archives[placed.archive] = true;
  }
}

}  // namespace orclink::link
