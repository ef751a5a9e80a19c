// The ELF front end.
//
// An ELF object is a table of sections. One of them is the symbol table, with the local symbols
// first. A section's relocations are in a section of their own, of type RELA, whose entries hold
// their addends. A section's flags say whether it is loaded, writable or executable, but much is
// told by its name alone: .init_array.N holds constructors, and .eh_frame unwind records. A
// symbol's name may carry a version: "f@V" is version V of f, and "f@@V" is that and plain "f" too.
#pragma once

#include <elf.h>

#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "format/object.h"

namespace orclink::format::elf {

// What a CPU's supplement to the ELF ABI lays down.
struct Machine {
  const cpu::Cpu* cpu;
  uint16_t number;  // e_machine
  // Indexed by relocation type. A type with no name is not supported.
  std::span<const RelocationType> relocation_types;
  uint64_t large_section_flag;  // Marks data that need not be near the code; 0 if there is none.
  uint16_t large_common_index;  // The same for common symbols.
  uint32_t address;             // The dynamic relocation that asks for a symbol's address.
  // The dynamic relocations that ask about a thread-local.
  uint32_t tls_module;
  uint32_t tls_block_offset;
  uint32_t tls_thread_offset;
  uint32_t tls_descriptor;
};

extern const Machine kX86_64;
extern const Machine kAArch64;

class ElfFormat final : public Format {
 public:
  explicit ElfFormat(const Machine& machine) : machine_(machine) {}

  const cpu::Cpu& cpu() const override { return *machine_.cpu; }
  std::unique_ptr<Object> Parse(std::string name, Buffer buffer) const override;
  bool ParsesSparseBuffers() const override { return true; }
  void CheckStart(std::string_view start) const override;
  void ForEachName(std::string_view spelling,
                   FunctionRef<void(std::string_view)> visit) const override;
  std::string_view WithoutVersion(std::string_view name) const override;
  // A variable that is merely declared weak is in no group. "_ZT" starts vtables and type
  // information.
  bool IsSingleton(std::string_view name, const Section& section) const override {
    return section.group != 0 && !name.starts_with("_ZT");
  }
  std::optional<LinkerSymbol> FindLinkerSymbol(std::string_view name) const override;
  uint64_t HeaderSize() const override;
  void WriteHeader(char* header, AddressRange code, AddressRange data) const override;

 private:
  const Machine& machine_;
};

// The file header of a shared library whose program headers come next.
Elf64_Ehdr SharedLibraryHeader(const Machine& machine, size_t segment_count);

// Elf64_Shdr at any alignment, since an archive's members are aligned to only 2 bytes. The fields
// are read in place, where ReadAs would copy all 64 bytes for each use. Bind no reference to a
// field.
struct [[gnu::packed, gnu::may_alias]] SectionHeader {
  uint32_t sh_name, sh_type;
  uint64_t sh_flags, sh_addr, sh_offset, sh_size;
  uint32_t sh_link, sh_info;
  uint64_t sh_addralign, sh_entsize;
};
static_assert(sizeof(SectionHeader) == sizeof(Elf64_Shdr));

// Its sections and symbols have the indices that they have in the file.
class ElfObject final : public Object {
 public:
  ElfObject(const Machine& machine, std::string name, Buffer buffer);

  void ReadRelocations(uint32_t section, std::vector<Relocation>& relocations) const override;
  void ListUnwindRecords(uint32_t section, std::span<Relocation> relocations,
                         UnwindVisitor visit) const override;
  std::vector<BufferPiece> ListDebugPieces() const override;

  // For whoever links the debug information, which is not checked beyond lying in the file.
  const SectionHeader& HeaderOf(size_t section) const { return headers_[section]; }
  std::string_view ContentOf(const SectionHeader& header) const {
    if (header.sh_type == SHT_NOBITS || header.sh_type == SHT_NULL) return {};
    return buffer.bytes.substr(header.sh_offset, header.sh_size);
  }

 private:
  std::string_view ReadSectionTable();
  bool IsLinkTable(const SectionHeader& header) const;
  std::vector<BufferPiece> ListPieces(FunctionRef<bool(const SectionHeader&)> wanted) const;
  std::string_view StringTable(uint64_t index) const;
  template <size_t kEntrySize>
  std::string_view Table(uint32_t section) const;
  void ReadSection(uint32_t index, std::string_view names);
  void ReadSymbols(uint32_t table, std::string_view extended_indices);
  void PlaceSymbol(size_t index, uint32_t section);
  void ReadGroup(uint32_t index);
  void ReadRelocationTable(uint32_t index, uint32_t symbol_table);

  const Machine& machine_;
  const SectionHeader* headers_ = nullptr;
  // For each section, its first table of relocations; for such a table, the next. 0 ends the list.
  std::vector<uint32_t> next_relocation_table_;
  size_t file_symbol_count_ = 0;
  std::list<std::string> versioned_names_;
};

// Gives a loaded section, whose name is set, its role.
void Classify(Section& section, uint64_t flags, const Machine& machine);

}  // namespace orclink::format::elf
