// The COFF front end, for x64 Windows.
//
// A COFF object is a table of sections, each with its own relocations, and one table of symbols.
// Addends are kept at the place that is patched. Much that ELF says with flags, COFF says
// otherwise:
//
// - A section's name is "output$key". Sections of one output lie side by side, sorted by key.
//   .CRT$XC* holds constructors, .tls$* thread-locals, and .pdata unwind records.
// - A COMDAT section is named by its first symbol, and says how to choose among its copies. An
//   associative one is kept or discarded with another.
// - Code that expects "f" in a DLL refers to "__imp_f", a pointer to it: here, f's GOT entry.
// - The section .drectve holds options for the linker, as text.
// - An import library is an archive of small records that each say which DLL has one name. Such a
//   name is looked up as "library.dll!name", or "library.dll!#ordinal".
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "format/coff/records.h"
#include "format/object.h"
#include "support/error.h"

namespace orclink::format::coff {

constexpr std::string_view kImportPrefix = "__imp_";

class CoffFormat final : public Format {
 public:
  const cpu::Cpu& cpu() const override { return cpu::kX86_64Windows; }
  std::unique_ptr<Object> Parse(std::string name, Buffer buffer) const override;
  void CheckStart(std::string_view start) const override;
  void ForEachName(std::string_view spelling,
                   FunctionRef<void(std::string_view)> visit) const override;
  std::string_view WithoutVersion(std::string_view name) const override;
  // "??" starts the names of vtables, type information and strings.
  bool IsSingleton(std::string_view name, const Section&) const override {
    return name.starts_with('?') && !name.starts_with("??");
  }
  std::optional<LinkerSymbol> FindLinkerSymbol(std::string_view name) const override;
  bool ImportsFunctionsAsStubs() const override { return true; }
  // Images share a header, at the base that their relative addresses count from.
  uint64_t HeaderSize() const override { return 0; }
  void WriteHeader(char*, AddressRange, AddressRange) const override {}
};

// Symbols keep the indices that they have in the file, and a section's index is its number less
// one. Synthetic symbols and sections come after the file's own.
class CoffObject final : public Object {
 public:
  CoffObject(std::string name, Buffer buffer);

  void ReadRelocations(uint32_t section, std::vector<Relocation>& relocations) const override;
  void ListUnwindRecords(uint32_t section, std::span<Relocation> relocations,
                         UnwindVisitor visit) const override;

 private:
  // What the file says of a section, beyond what Section holds.
  struct SectionDetails {
    std::string_view relocations;
    uint32_t first_address = 0;  // What its relocations' addresses count from.
    uint32_t associate = 0;      // The number of the section that it is kept with, or 0.
    uint8_t selection = 0;       // Set while its COMDAT symbol is awaited.
    bool is_comdat = false;
  };
  // What a relocation against a symbol refers to.
  enum class Use : uint8_t { kInvalid, kSymbol, kImportPointer, kTlsIndex };

  // coff_object.cc
  template <typename SectionNumber, typename Header>
  void ReadTables(const Header& header, uint64_t section_table);
  std::string_view LongName(uint64_t offset) const;
  void ReadSection(const char* record);
  void ReadImportMember();

  // symbols.cc
  template <typename SectionNumber>
  void ReadSymbols(std::string_view table);
  void PlaceSymbol(Symbol& symbol, int32_t section, bool is_function);
  void ReadSectionDefinition(uint32_t section, const SectionDefinition& definition, bool is_big);
  void StartGroup(const Symbol& leader);
  void JoinAssociates();
  void ReadWeakExternal(uint32_t index, uint32_t fallback);
  void MeasureFunctions();
  uint32_t AddUndefined(std::string_view symbol_name,
                        Symbol::Binding binding = Symbol::Binding::kGlobal);

  // directives.cc
  void ReadDirectives(std::string_view text);
  void ApplyDirective(std::string_view option, std::string_view value);
  void AddAlias(std::string_view alias, std::string_view target, bool prefers_host);

  // startup.cc
  void AddStartupEntries();
  void AddLibraryParts();
  void AddTableEntry(std::string_view table, std::string_view function);

  std::string_view strings_;
  std::vector<SectionDetails> details_;  // For the file's own sections.
  std::vector<Use> uses_;                // For the file's own symbols.
  uint64_t relocation_bytes_ = 0;
  bool uses_thread_locals_ = false;
  std::vector<uint32_t> required_symbols_;  // By /INCLUDE and /EXPORT.
  std::vector<std::pair<uint32_t, std::vector<Relocation>>> made_up_relocations_;  // By section.
  std::list<std::string> made_up_names_;
};

// Gives a section, whose name is set, its role and flags.
void Classify(Section& section, uint32_t flags);

// The content of a table that Microsoft's <charconv> declares, or nothing for any other name.
std::string_view FindCharconvTable(std::string_view name);

extern const RelocationType kPointerRelocation;
// Writes nothing, but its symbol must be defined.
extern const RelocationType kRequirement;

template <typename... Parts>
[[noreturn]] void Damaged(const Parts&... what) {
  Fail("it is damaged: ", what...);
}

}  // namespace orclink::format::coff
