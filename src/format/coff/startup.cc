// What a DLL would get from the C runtime's start-up objects.
//
// That runtime walks tables of functions, which objects fill through sections named .CRT$X?KEY:
//
//   XI  before the constructors; a result other than 0 fails the load
//   XC  the constructors
//   XD  thread-locals' constructors, for each thread
//   XL  TLS callbacks, told of each thread's start and end
//   XP  after the exit handlers
//   XT  after XP
//
// All but XC go to the system, by name. So do a DllMain, and the functions that lead to the options
// of printf and scanf. See os/windows/startup.cc.
#include <algorithm>

#include "format/coff/coff.h"

namespace orclink::format::coff {

void CoffObject::AddStartupEntries() {
  const auto has_symbol = [&](std::string_view wanted, Symbol::Kind kind) {
    return std::ranges::any_of(symbols, [&](const Symbol& symbol) {
      return symbol.binding != Symbol::Binding::kLocal && symbol.kind == kind &&
             symbol.name == wanted;
    });
  };
  const auto has_section = [&](std::string_view prefix) {
    return std::ranges::any_of(
        sections, [&](const Section& section) { return section.name.starts_with(prefix); });
  };
  for (const std::string_view function :
       {"DllMain", "__local_stdio_printf_options", "__local_stdio_scanf_options"}) {
    if (has_symbol(function, Symbol::Kind::kInSection)) AddTableEntry(function, function);
  }
  AddLibraryParts();
  if (has_section(".CRT$XD")) {
    // Whether a thread has run the table is noted in the image's thread-local block.
    if (!has_section(".tls"))
      sections.push_back({.name = ".tls", .size = 1, .role = Section::Role::kThreadLocal});
    // Newer compilers have a thread run the XD table at its first use of such a variable. Older
    // compilers count on the runtime to run the table, which these entries do.
    if (!has_symbol("__dyn_tls_on_demand_init", Symbol::Kind::kUndefined)) {
      AddTableEntry(".CRT$XLC", "__dyn_tls_init");
      AddTableEntry(".CRT$XCZ", "__dyn_tls_on_demand_init");
    }
  }
  if (required_symbols_.empty()) return;
  std::vector<Relocation> requirements;
  requirements.reserve(required_symbols_.size());
  for (const uint32_t symbol : required_symbols_)
    requirements.push_back({&kRequirement, 0, symbol});
  made_up_relocations_.emplace_back(sections.size(), std::move(requirements));
  sections.push_back({.name = ".drectve", .role = Section::Role::kConstants});
}

// What Microsoft's static libraries would put inside the image. Code reaches their variables from
// the image's base, so the system cannot supply those.
void CoffObject::AddLibraryParts() {
  bool names_frames = false;
  for (Symbol& symbol : symbols) {
    if (symbol.kind != Symbol::Kind::kUndefined || symbol.binding != Symbol::Binding::kGlobal ||
        !(symbol.name.starts_with("?_") || symbol.name.starts_with("__std_")))
      continue;
    names_frames |= symbol.name.starts_with("__std_stacktrace_");
    // The head of the list of names that type_info::name has made.
    if (symbol.name == "?__type_info_root_node@@3U__type_info_node@@A") {
      symbol.kind = Symbol::Kind::kCommon;
      symbol.type = Symbol::Type::kVariable;
      symbol.value = symbol.size = 16;
    } else if (const std::string_view table = FindCharconvTable(symbol.name); !table.empty()) {
      const auto section = static_cast<uint32_t>(sections.size());
      groups.push_back({.signature = symbol.name, .section = section});
      sections.push_back({.name = ".rdata",
                          .content = table.data(),
                          .size = table.size(),
                          .alignment = 16,
                          .group = static_cast<uint32_t>(groups.size()),
                          .role = Section::Role::kConstants});
      symbol = {.name = symbol.name,
                .size = table.size(),
                .section = section,
                .kind = Symbol::Kind::kInSection,
                .binding = Symbol::Binding::kWeak,
                .type = Symbol::Type::kVariable,
                .visibility = Symbol::Visibility::kProtected};
    }
  }
  // See os/windows/stl_stacktrace.cc.
  if (names_frames) AddTableEntry(".CRT$XIC", "__orclink_stacktrace_start");
}

void CoffObject::AddTableEntry(std::string_view table, std::string_view function) {
  made_up_relocations_.emplace_back(
      sections.size(), std::vector<Relocation>{{&kPointerRelocation, 0, AddUndefined(function)}});
  Section& section = sections.emplace_back(
      Section{.name = table, .content = "\0\0\0\0\0\0\0", .size = 8, .alignment = 8});
  Classify(section, 0);
  if (section.role != Section::Role::kConstructors) section.role = Section::Role::kCallbacks;
}

}  // namespace orclink::format::coff
