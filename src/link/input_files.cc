// Opening a file for the link: making its chunks and interning its names. That decides nothing, so
// it is done for many files at once, and for archive members before they are known to be needed.
#include <algorithm>
#include <array>
#include <functional>
#include <new>
#include <utility>

#include "link/symbol_table.h"
#include "support/error.h"

namespace orclink::link {
namespace {

bool IsGlobal(const format::Symbol& entry) {
  return entry.binding != format::Symbol::Binding::kLocal;
}

}  // namespace

InputFile& SymbolTable::Open(const format::Object& object, BumpAllocator& allocator) {
  InputFile& file = allocator.New<InputFile>();
  file.object = &object;
  file.is_group_discarded = allocator.NewArray<bool>(object.groups.size() + 1);
  file.chunks = allocator.NewArray<Chunk*>(object.sections.size());
  for (size_t index = 0; index < file.chunks.size(); ++index) {
    const format::Section& section = object.sections[index];
    if (section.role == format::Section::Role::kIgnored) continue;
    file.chunks[index] = new (allocator.Reserve<Chunk>(1)) Chunk{.file = &file,
                                                                 .input = &section,
                                                                 .content = section.content,
                                                                 .size = section.size,
                                                                 .alignment = section.alignment};
  }
  file.symbols = allocator.NewArray<Symbol*>(object.symbols.size());
  InternGlobals(file, allocator);
  if (groups_may_repeat_) InternSignatures(file, allocator);
  return file;
}

void SymbolTable::InternGlobals(InputFile& file, BumpAllocator& allocator) {
  const std::span<const format::Symbol> entries = file.object->symbols;
  std::array<std::pair<Name, size_t>, 16> names;
  for (size_t next = 0; next < entries.size();) {
    size_t count = 0;
    for (; next < entries.size() && count < names.size(); ++next) {
      if (!IsGlobal(entries[next])) continue;
      names[count] = {entries[next].name, next};
      names_.PrefetchBucket(names[count++].first);
    }
    for (const auto& [name, index] : std::span(names).first(count))
      file.symbols[index] = &names_.Intern(name, allocator);
  }
}

// Not for worker threads, since it may grow the interner.
void SymbolTable::OpenPulledMember(const Member& member, OpenMember& open) {
  open.object = member.Parse();
  names_.Reserve(globals.size() + groups.size() + open.object->symbols.size(),
                 workers_.allocator());
  open.file = &Open(*open.object, workers_.allocator());
}

void SymbolTable::InternSignatures(InputFile& file, BumpAllocator& allocator) {
  file.signatures = allocator.NewArray<Symbol*>(file.object->groups.size());
  for (size_t index = 0; index < file.signatures.size(); ++index) {
    const format::Group& group = file.object->groups[index];
    file.signatures[index] =
        group.symbol != 0 ? file.symbols[group.symbol] : &names_.Intern(group.signature, allocator);
  }
}

void SymbolTable::OpenObjects(const format::Inputs& inputs) {
  constexpr uint64_t kBytesPerSymbol = 256;
  size_t global_count = 0;
  size_t group_count = 0;
  for (const auto& object : inputs.objects) {
    global_count += std::ranges::count_if(object->symbols, IsGlobal);
    group_count += object->groups.size();
  }
  const Loop loop{inputs.objects.size(), global_count * kBytesPerSymbol};
  names_.Reserve(global_count + (groups_may_repeat_ ? group_count : 0), workers_.allocator());
  globals.reserve(global_count);
  files.resize(inputs.objects.size());
  workers_.Run(loop, [&](Batch batch) {
    for (size_t index = batch.begin; index < batch.end; ++index)
      files[index] = &Open(*inputs.objects[index], batch.allocator);
  });
}

// For each name that the file needs and no input object defines, the first member that has it. Each
// name is guessed once, by the file that interned it first and whose text it points at. Which file
// that is depends on the threads, but a missed guess costs only time.
SymbolTable::Guesses SymbolTable::GuessMembers(const InputFile& file) const {
  Guesses guesses;
  for (size_t index = 0; index < file.symbols.size(); ++index) {
    const format::Symbol& entry = file.object->symbols[index];
    if (entry.kind != format::Symbol::Kind::kUndefined ||
        entry.binding != format::Symbol::Binding::kGlobal ||
        file.symbols[index]->name.text().data() != entry.name.data() ||
        file.symbols[index]->origin != Symbol::Origin::kUnknown)
      continue;
    const Name name = file.symbols[index]->name;
    std::pair<size_t, const Member*> first = {SIZE_MAX, nullptr};
    archives_.ForEachOffer(name, [&](size_t archive, ArchiveSearch::Offer offer) {
      if (archive < first.first) first = {archive, offer.member};
    });
    if (first.second && !members_.contains(first.second)) guesses.emplace_back(first.second, name);
  }
  return guesses;
}

// Opens the members that the files' undefined names are likely to pull, then the members for their
// undefined names, and so on. A wrong guess costs only time.
void SymbolTable::ReadAhead(const format::Inputs& inputs) {
  uint64_t archive_bytes = 0;
  size_t name_count = globals.size();
  for (const auto& placed : inputs.archives) {
    if (placed.is_whole) continue;
    archive_bytes += placed.archive->size();
    name_count += placed.archive->index().size();
  }
  if (!Loop::IsWorthThreads(archive_bytes)) return;
  names_.Reserve(name_count, workers_.allocator());
  uint64_t bytes_read = 0;
  std::vector<Guesses> guesses(files.size());
  std::ranges::transform(files, guesses.begin(),
                         [&](const InputFile* file) { return GuessMembers(*file); });
  while (!guesses.empty()) {
    std::vector<std::pair<const Member*, OpenMember*>> wave;
    uint64_t bytes = 0;
    for (const Guesses& of_one_file : guesses) {
      for (const auto& [member, name] : of_one_file) {
        if (members_.contains(member) || environment_.IsDefinedBefore(*member->archive, name))
          continue;
        wave.emplace_back(member, &members_[member]);
        bytes += member->content_size;
      }
    }
    // Members may have many names that no index lists, but only so many fit in a kibibyte.
    names_.Reserve((bytes_read += bytes) / kKiB, workers_.allocator());
    // The largest go first, so that no thread starts on one when the others are nearly done.
    std::ranges::stable_sort(wave, std::greater(),
                             [](const auto& entry) { return entry.first->content_size; });
    guesses.assign(wave.size(), {});
    workers_.Run({wave.size(), bytes}, [&](Batch batch) {
      for (size_t index = batch.begin; index < batch.end; ++index) {
        const auto& [member, open] = wave[index];
        try {
          open->object = member->Parse();
          open->file = &Open(*open->object, batch.allocator);
          guesses[index] = GuessMembers(*open->file);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): pulling the member raises it.
        }
      }
    });
  }
}

}  // namespace orclink::link
