// What the caller needs to know of an image once it has its addresses.
#include <algorithm>

#include "link/diagnostics.h"
#include "link/passes.h"
#include "support/error.h"

namespace orclink::link {
namespace {

bool IsInCode(Target target) {
  return target.base->segment == Segment::kCode && target.offset < target.base->size;
}

// An entry with no relocation is padding: the 0 or -1 that ends a .ctors or .dtors array. A null
// entry is an undefined weak reference.
void AppendFunctions(const Chunk& array, std::vector<uint64_t>& functions) {
  std::vector<Fixup> entries(array.fixups.begin(), array.fixups.end());
  std::ranges::sort(entries, {}, &Fixup::offset);
  if (array.input->is_reversed) std::ranges::reverse(entries);
  for (const Fixup& entry : entries) {
    const bool is_pointer = entry.operand.width == 8 &&
                            entry.operand.origin == cpu::Origin::kZero && entry.offset % 8 == 0;
    if (!is_pointer || !(entry.target.is_outside() || IsInCode(entry.target))) {
      Fail("the entry at ", DescribePlace({&array, entry.offset}),
           " is damaged: it does not point at a function");
    }
    if (entry.target.address() != 0) functions.push_back(entry.target.address());
  }
}

}  // namespace

Result DescribeImage(const Layout& layout, const ScanResult& scan, const Tables& tables,
                     uint64_t page_size) {
  const Chunk& stubs = tables.stubs.chunk;
  Result result{.image_base = layout.image_base,
                .stubs = {stubs.address, stubs.address + stubs.size}};
  const auto pages_apart_from_code = [&](Segment segment) {
    return layout[segment].is_with_code ? AddressRange() : layout[segment].range;
  };
  result.constant_pages = {pages_apart_from_code(Segment::kBulkConstants),
                           pages_apart_from_code(Segment::kFarConstants)};
  if (layout[Segment::kData].is_with_code) {
    result.variables_with_code = {layout[Segment::kData].range.begin,
                                  AlignUp(layout[Segment::kFarData].range.end, page_size)};
  }

  result.frames.reserve(scan.unwind_records.size());
  for (const auto& [function, record] : scan.unwind_records) {
    if (!layout.code.Contains(function.address()))
      Fail("the unwind record at ", DescribePlace(record), " is damaged");
    result.frames.push_back({function.address(), record.chunk->address + record.offset});
  }
  if (result.frames.empty()) return result;
  if (!std::ranges::is_sorted(result.frames, {}, &format::Frame::function))
    std::ranges::stable_sort(result.frames, {}, &format::Frame::function);
  const Chunk* last = scan.unwind_records.back().record.chunk;
  result.unwind_records = {scan.unwind_records.front().record.chunk->address,
                           last->address + last->size};
  return result;
}

Initializers ListInitializers(const Sections& sections, const Tables& tables) {
  using Role = format::Section::Role;
  Initializers result;
  if (sections.init_function) result.constructors.push_back(sections.init_function->address);
  if (sections.fini_function)
    result.priority_destructors.push_back(sections.fini_function->address);
  for (const Chunk* array : sections.function_arrays) {
    if (array->input->role == Role::kCallbacks) {
      std::vector<uint64_t> functions;
      AppendFunctions(*array, functions);
      for (const uint64_t function : functions)
        result.callbacks.push_back({std::string(array->input->name), function});
      continue;
    }
    const bool has_priority = array->input->priority != format::Section::kNoPriority;
    auto& destructors = has_priority ? result.priority_destructors : result.destructors;
    AppendFunctions(*array,
                    array->input->role == Role::kConstructors ? result.constructors : destructors);
  }
  // Each slot has two fixups, of which the second is for its resolver.
  const Chunk& slots = tables.indirect_slots.chunk;
  for (size_t index = 0; index < slots.fixups.size(); index += 2) {
    if (!IsInCode(slots.fixups[index + 1].target))
      Fail("an IFUNC symbol is damaged: its resolver is not code");
    result.indirect_function_slots.push_back(slots.address + slots.fixups[index].offset);
  }
  return result;
}

}  // namespace orclink::link
