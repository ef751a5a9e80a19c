// The symbol table that an image keeps, in one block of memory with all its names.
#include <algorithm>
#include <new>
#include <utility>

#include "link/passes.h"

namespace orclink::link {
namespace {

// Hand-written assembly often leaves its entry points without a type.
bool NamesFunction(format::Symbol::Type type, bool is_global) {
  return type == format::Symbol::Type::kFunction ||
         (type == format::Symbol::Type::kNone && is_global);
}

Definition DefinitionOf(const Symbol& symbol, bool is_global) {
  Definition definition{.name = symbol.name,
                        .address = symbol.value,
                        .size = symbol.size,
                        .file_index = symbol.file->index,
                        .is_global = is_global,
                        .is_hidden = symbol.is_hidden()};
  const Chunk* chunk = symbol.chunk;
  if (!chunk) return definition;
  const uint64_t rest = chunk->size - std::min(chunk->size, symbol.value);
  definition.address =
      symbol.is_indirect() ? symbol.target.address() : chunk->address + symbol.value;
  definition.size = symbol.size > 0 ? std::min(symbol.size, rest) : rest;
  definition.is_code = chunk->segment == Segment::kCode && rest > 0;
  definition.names_function = definition.is_code && NamesFunction(symbol.type, true);
  definition.is_thread_local = symbol.is_thread_local;
  definition.is_readable = !symbol.is_thread_local && !symbol.is_indirect();
  definition.is_writable = chunk->segment == Segment::kData || chunk->segment == Segment::kZeros ||
                           chunk->segment == Segment::kFarData;
  return definition;
}

// Includes a global function that lost to another definition, since its code is still in the image
// and may still be called.
template <typename Visitor>
void ForEachLocalFunction(std::span<InputFile* const> files, Visitor visit) {
  for (const InputFile* file : files) {
    for (size_t index = 0; index < file->symbols.size(); ++index) {
      const format::Symbol& entry = file->object->symbols[index];
      const bool is_global = entry.binding != format::Symbol::Binding::kLocal;
      if (entry.kind != format::Symbol::Kind::kInSection || !NamesFunction(entry.type, is_global) ||
          !file->IsLinked(entry.section))
        continue;
      const Chunk* chunk = file->chunks[entry.section];
      if ((is_global && file->symbols[index]->chunk == chunk) || chunk->segment != Segment::kCode)
        continue;
      Symbol symbol{.name = Name::WithoutHash(entry.name)};
      symbol.DefineAs(*file, entry);
      visit(symbol, /*is_global=*/false);
    }
  }
}

// A number of definitions with the size of their names, or a position after so many.
struct TableExtent {
  size_t count = 0;
  size_t text_size = 0;
};

// Visits the local functions, then the globals, in batches. Each batch counts into, or starts from,
// its own entry of `extents`.
class DefinitionWalk {
 public:
  DefinitionWalk(SymbolTable& symbols, Workers& workers) : symbols_(symbols), workers_(workers) {
    for (const InputFile* file : symbols.files)
      files_.bytes += file->symbols.size() * Loop::kBytesPerItem;
    extents = workers.allocator().NewArray<TableExtent>(files_.batches() + globals_.batches());
  }

  // `visit` gets each symbol, whether it is global, and the extent of those before it. Returns
  // through `extents` where each batch ended.
  template <typename Visitor>
  void Run(Visitor visit) {
    const auto walk = [&](size_t part, auto for_each) {
      TableExtent extent = extents[part];
      for_each([&](Symbol& symbol, bool is_global) {
        visit(symbol, is_global, extent);
        extent = {extent.count + 1, extent.text_size + symbol.name.text().size() + 1};
      });
      extents[part] = extent;
    };
    workers_.Run(files_, [&](Batch batch) {
      walk(batch.number, [&](auto add) { ForEachLocalFunction(batch.Of(symbols_.files), add); });
    });
    workers_.Run(globals_, [&](Batch batch) {
      walk(files_.batches() + batch.number, [&](auto add) {
        for (Symbol* symbol : batch.Of(symbols_.globals)) {
          if (symbol->origin == Symbol::Origin::kObject) add(*symbol, /*is_global=*/true);
        }
      });
    });
  }

  std::span<TableExtent> extents;

 private:
  SymbolTable& symbols_;
  Workers& workers_;
  Loop files_{symbols_.files.size()};
  const Loop globals_ = Loop::OverItems(symbols_.globals.size());
};

std::string_view CopyWithNul(std::string_view name, char* text) {
  *std::ranges::copy(name, text).out = '\0';
  return {text, name.size()};
}

}  // namespace

void ListDefinitions(SymbolTable& symbols, std::string_view label, Definitions& definitions,
                     Workers& workers) {
  // The first walk only measures each batch, which tells where the next batch starts.
  DefinitionWalk walk(symbols, workers);
  walk.Run([](const Symbol&, bool, TableExtent) {});
  TableExtent total;
  for (TableExtent& extent : walk.extents) {
    const TableExtent size = std::exchange(extent, total);
    total = {total.count + size.count, total.text_size + size.text_size};
  }

  const std::vector<InputFile*>& files = symbols.files;
  size_t size = total.count * sizeof(Definition) + total.text_size + label.size() + 1;
  for (const InputFile* file : files)
    size += sizeof(std::string_view) + file->object->name.size() + 1;
  definitions.storage.reset(new char[size]);
  auto* const list = reinterpret_cast<Definition*>(definitions.storage.get());
  auto* const file_names = reinterpret_cast<std::string_view*>(list + total.count);
  char* const text = reinterpret_cast<char*>(file_names + files.size());
  definitions.list = {list, total.count};
  definitions.files = {file_names, files.size()};

  walk.Run([&](Symbol& symbol, bool is_global, TableExtent before) {
    symbol.definition = before.count;
    Definition& added = *new (list + before.count) Definition(DefinitionOf(symbol, is_global));
    added.name =
        symbol.name.MovedTo(CopyWithNul(symbol.name.text(), text + before.text_size).data());
    added.image = &definitions;
  });
  char* next = text + total.text_size;
  for (const InputFile* file : files) {
    new (file_names + file->index) std::string_view(CopyWithNul(file->object->name, next));
    next += file->object->name.size() + 1;
  }
  definitions.label = CopyWithNul(label, next);
}

}  // namespace orclink::link
