// What a section's flags and name say about it. These are the rules of ld's default script.
#include <algorithm>
#include <array>
#include <charconv>

#include "format/elf/elf.h"
#include "support/error.h"

namespace orclink::format::elf {
namespace {

using Role = Section::Role;

// ".text" or ".text.anything"
[[gnu::always_inline]] inline bool IsPartOf(std::string_view name, std::string_view output) {
  return name.starts_with(output) && (name.size() == output.size() || name[output.size()] == '.');
}

// .init_array.N and .fini_array.N have priority N. The older .ctors.N and .dtors.N join them with
// priority 65535 - N and their entries reversed.
bool ClassifyFunctionArray(Section& section) {
  for (const std::string_view array : {".init_array", ".ctors", ".fini_array", ".dtors"}) {
    if (!IsPartOf(section.name, array)) continue;
    section.role = array[1] == 'i' || array[1] == 'c' ? Role::kConstructors : Role::kDestructors;
    section.is_reversed = array.ends_with("tors");
    const std::string_view digits = Slice(section.name, array.size() + 1);
    uint16_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    if (error == std::errc() && end == digits.end()) {
      section.priority = section.is_reversed ? 65535 - number : number;
    }
    return true;
  }
  return false;
}

// Nothing may rely on the order of the sections that compilers name.
bool HasCompilersName(std::string_view name) {
  static constexpr auto kOutputs = std::to_array<std::string_view>(
      {".text", ".rodata", ".data", ".bss", ".gcc_except_table", ".tdata", ".tbss", ".note",
       ".ltext", ".ldata", ".lbss", ".lrodata"});
  return std::ranges::any_of(kOutputs, [&](auto output) {
    return name.size() > 1 && name[1] == output[1] && IsPartOf(name, output);
  });
}

}  // namespace

void Classify(Section& section, uint64_t flags, const Machine& machine) {
  const std::string_view name = section.name;
  section.is_far = flags & machine.large_section_flag;
  if (flags & SHF_TLS) {
    section.role = Role::kThreadLocal;
  } else if (flags & SHF_EXECINSTR) {
    section.role = Role::kCode;
  } else {
    // .data.rel.ro is marked writable only so that a dynamic loader can relocate it.
    const bool is_writable = (flags & SHF_WRITE) && !IsPartOf(name, ".data.rel.ro");
    section.role = is_writable ? Role::kData : Role::kConstants;
  }
  if (section.role == Role::kCode && IsPartOf(name, ".text")) return;  // Most sections are.
  section.may_refer_to_discarded = name == ".eh_frame" || name.starts_with(".gcc_except_table") ||
                                   name == ".sframe" || name == "__patchable_function_entries" ||
                                   name == "__mcount_loc";
  if (section.role == Role::kThreadLocal || HasCompilersName(name)) return;

  const bool is_code = section.role == Role::kCode;
  if (name == ".init" || name == ".fini") {
    // ld makes these executable whatever their flags say.
    section.role = name == ".init" ? Role::kInitCode : Role::kFiniCode;
  } else if (name == ".preinit_array" && section.size > 0) {
    Fail("section .preinit_array is start-up code that only a program may have; use a constructor");
  } else if (!is_code && name == ".eh_frame") {
    section.role = section.content ? Role::kUnwind : section.role;
  } else if (is_code || !ClassifyFunctionArray(section)) {
    section.is_gathered = !name.empty();
  }
}

}  // namespace orclink::format::elf
