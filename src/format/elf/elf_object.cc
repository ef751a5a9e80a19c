// Reads an ELF object's tables, checking each field before anything relies on it. This is all that
// stands between a damaged file and a crash.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

#include "format/elf/elf.h"
#include "support/error.h"
#include "support/limits.h"

namespace orclink::format::elf {
namespace {

using Kind = Symbol::Kind;

// Most compilers align a table as its entries, but tcc aligns all to 4 bytes.
constexpr uint64_t kTableAlignment = 4;

template <typename... Parts>
[[noreturn, gnu::cold]] void Damaged(const Parts&... what) {
  Fail("it is damaged: ", what...);
}

void CheckInFile(std::string_view file, uint64_t offset, uint64_t size, const char* what) {
  if (offset > file.size() || size > file.size() - offset) {
    Fail("it is truncated or damaged: ", what, " lies past the end of the file");
  }
}

void CheckExtent(const char* kind, std::string_view name, uint64_t size, uint64_t alignment) {
  if (size > kMaxImageSize) {
    Fail(kind, Demangled(name), " takes ", ByteCount(size), ", past the limit of ",
         ByteCount(kMaxImageSize));
  }
  if ((alignment & (alignment - 1)) != 0) {
    Damaged("the alignment of ", kind, Demangled(name), " is not a power of two");
  }
  if (alignment > kMaxAlignment) {
    Fail(kind, Demangled(name), " asks for an alignment of ", ByteCount(alignment),
         ", past the limit of ", ByteCount(kMaxAlignment));
  }
}

[[noreturn, gnu::cold]] void RefuseRelocation(const Section& section, const char* bytes,
                                              std::span<const RelocationType> types,
                                              size_t symbol_count) {
  const auto entry = ReadAs<Elf64_Rela>(bytes);
  const uint32_t number = ELF64_R_TYPE(entry.r_info);
  const std::string name = Printable(section.name);
  if (number >= types.size() || !types[number].name)
    Fail("section ", name, " has a relocation of type ", number,
         ", which is damaged or not supported");
  if (ELF64_R_SYM(entry.r_info) >= symbol_count)
    Damaged("a relocation in section ", name, " names no valid symbol");
  if (entry.r_offset <= UINT32_MAX || entry.r_offset >= section.size)
    Damaged("a relocation lies outside section ", name);
  Fail("a relocation in section ", name, " is past the limit of 4 GiB");
}

// GCC calls a nested function NAME.NUMBER, and its other clones NAME.KIND.NUMBER.
[[noreturn, gnu::cold]] void RefuseExecutableStack(std::span<const Symbol> symbols) {
  const char* refusal =
      "it needs an executable stack, and no page may be both writable and executable: ";
  for (const Symbol& symbol : symbols) {
    const auto [name, suffix] = Split(symbol.name, '.');
    if (symbol.type == Symbol::Type::kFunction && !suffix.empty() &&
        suffix.find_first_not_of("0123456789") == suffix.npos)
      Fail(refusal, "do not take the address of a nested function, such as ", Printable(name));
  }
  Fail(refusal,
       "`ld -r` asks for one if any of its inputs has no .note.GNU-stack section, and so does "
       "--execstack; if no code runs on the stack, pass `ld -r -z noexecstack`");
}

bool IsLoaded(const SectionHeader& header) {
  return header.sh_type != SHT_NULL && (header.sh_flags & (SHF_ALLOC | SHF_EXCLUDE)) == SHF_ALLOC;
}

Symbol::Type TypeOf(const Elf64_Sym& entry) {
  switch (ELF64_ST_TYPE(entry.st_info)) {
    case STT_NOTYPE:
      return Symbol::Type::kNone;
    case STT_FUNC:
      return Symbol::Type::kFunction;
    case STT_GNU_IFUNC:
      return Symbol::Type::kIndirectFunction;
    case STT_TLS:
      return Symbol::Type::kThreadLocal;
    case STT_SECTION:
      return Symbol::Type::kSection;
    case STT_FILE:
      return Symbol::Type::kFile;
    default:
      return Symbol::Type::kVariable;
  }
}

}  // namespace

ElfObject::ElfObject(const Machine& machine, std::string file_name, Buffer content)
    : machine_(machine) {
  name = std::move(file_name);
  buffer = std::move(content);
  const std::string_view section_names = ReadSectionTable();
  uint32_t symbol_table = 0;
  std::string_view extended_indices;
  bool wants_executable_stack = false;
  for (uint32_t index = 0, count = sections.size(); index < count; ++index) {
    ReadSection(index, section_names);
    wants_executable_stack |=
        (HeaderOf(index).sh_flags & SHF_EXECINSTR) && sections[index].name == ".note.GNU-stack";
    if (HeaderOf(index).sh_type == SHT_SYMTAB_SHNDX) extended_indices = Table<4>(index);
    if (HeaderOf(index).sh_type != SHT_SYMTAB) continue;
    if (std::exchange(symbol_table, index) != 0) Damaged("it has two symbol tables");
  }
  if (symbol_table != 0) ReadSymbols(symbol_table, extended_indices);
  if (wants_executable_stack) RefuseExecutableStack(symbols);
  next_relocation_table_.resize(sections.size());
  for (uint32_t index = sections.size(); index-- > 0;) {
    const SectionHeader& header = HeaderOf(index);
    if (header.sh_type == SHT_GROUP) {
      ReadGroup(index);
    } else if (header.sh_type != SHT_PROGBITS || header.sh_entsize != 0) {
      ReadRelocationTable(index, symbol_table);
    }
  }
}

// Returns the table of section names.
std::string_view ElfObject::ReadSectionTable() {
  const auto header = ReadAs<Elf64_Ehdr>(buffer.bytes.data());
  if (header.e_shoff == 0) Damaged("it has no section table");
  CheckInFile(buffer.bytes, header.e_shoff, sizeof(Elf64_Shdr), "its section table");
  headers_ = reinterpret_cast<const SectionHeader*>(buffer.bytes.data() + header.e_shoff);
  // Values too large for the header's 16 bits are kept in section 0.
  if (header.e_shnum == 0) buffer.Fill(buffer.bytes.substr(header.e_shoff, sizeof(Elf64_Shdr)));
  const uint64_t count = header.e_shnum != 0 ? header.e_shnum : HeaderOf(0).sh_size;
  const uint64_t size = std::min(count, kMaxFileSize) * sizeof(Elf64_Shdr);
  buffer.Fill(buffer.bytes.substr(header.e_shoff, size));
  const SectionHeader& first = HeaderOf(0);
  if (header.e_shentsize != sizeof(Elf64_Shdr) || header.e_shoff % kTableAlignment != 0 ||
      count == 0 || first.sh_type != SHT_NULL) {
    Damaged("its section table is misshapen");
  }
  CheckInFile(buffer.bytes, header.e_shoff, size, "its section table");
  sections.resize(count);
  if (buffer.sparse)
    buffer.sparse->Read(ListPieces([&](const auto& section) { return IsLinkTable(section); }));
  return StringTable(header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx);
}

// The link reads these sections itself, and only copies the others.
bool ElfObject::IsLinkTable(const SectionHeader& header) const {
  return header.sh_type == SHT_RELA
             ? header.sh_info < sections.size() && IsLoaded(HeaderOf(header.sh_info))
             : header.sh_type == SHT_SYMTAB || header.sh_type == SHT_SYMTAB_SHNDX ||
                   header.sh_type == SHT_STRTAB || header.sh_type == SHT_GROUP;
}

// The sections that are wanted, in the file's order.
std::vector<BufferPiece> ElfObject::ListPieces(
    FunctionRef<bool(const SectionHeader&)> wanted) const {
  std::vector<BufferPiece> pieces;
  uint64_t total = 0;
  for (const SectionHeader& header : std::span(headers_, sections.size())) {
    const std::string_view content = Slice(buffer.bytes, header.sh_offset, header.sh_size);
    if (content.empty() || !wanted(header)) continue;
    pieces.push_back(InPlace(content));
    total += content.size();
  }
  // The sections of a damaged file may overlap.
  if (total > buffer.bytes.size()) return {InPlace(buffer.bytes)};
  std::ranges::stable_sort(pieces, {}, &BufferPiece::output);
  return pieces;
}

std::vector<BufferPiece> ElfObject::ListDebugPieces() const {
  return ListPieces([&](const auto& header) { return !IsLoaded(header) && !IsLinkTable(header); });
}

std::string_view ElfObject::StringTable(uint64_t index) const {
  if (index >= sections.size() || HeaderOf(index).sh_type != SHT_STRTAB) {
    Damaged("section ", index, " should be a string table");
  }
  const SectionHeader& header = HeaderOf(index);
  CheckInFile(buffer.bytes, header.sh_offset, header.sh_size, "a string table");
  if (!ContentOf(header).ends_with('\0')) Damaged("a string table has no end");
  return ContentOf(header);
}

template <size_t kEntrySize>
std::string_view ElfObject::Table(uint32_t section) const {
  const SectionHeader& header = HeaderOf(section);
  if (header.sh_entsize != kEntrySize || header.sh_size % kEntrySize != 0 ||
      header.sh_offset % kTableAlignment != 0) {
    Damaged("the table in section ", Printable(sections[section].name), " is misshapen");
  }
  return ContentOf(header);
}

void ElfObject::ReadSection(uint32_t index, std::string_view names) {
  const SectionHeader& header = HeaderOf(index);
  Section& section = sections[index];
  if (header.sh_type != SHT_NULL && header.sh_type != SHT_NOBITS) {
    CheckInFile(buffer.bytes, header.sh_offset, header.sh_size, "a section");
  }
  if (header.sh_name >= names.size()) Damaged("section ", index, " has no valid name");
  section.name = &names[header.sh_name];
  const bool is_code = header.sh_flags & SHF_EXECINSTR;
  if (!IsLoaded(header)) return;
  CheckExtent("section ", section.name, header.sh_size, header.sh_addralign);
  if (header.sh_flags & SHF_COMPRESSED) {
    Damaged("section ", Printable(section.name), " is both loaded and compressed");
  }
  if (is_code && (header.sh_flags & (SHF_WRITE | SHF_TLS))) {
    Fail("section ", Printable(section.name),
         " is both writable and executable, which no page may be");
  }
  section.content = ContentOf(header).data();
  section.size = header.sh_size;
  section.alignment = header.sh_addralign > 0 ? header.sh_addralign : 1;
  Classify(section, header.sh_flags, machine_);
  if (section.role == Section::Role::kUnwind) buffer.Fill(ContentOf(header));
}

void ElfObject::ReadSymbols(uint32_t table, std::string_view extended_indices) {
  const std::string_view entries = Table<sizeof(Elf64_Sym)>(table);
  const std::string_view names = StringTable(HeaderOf(table).sh_link);
  const uint32_t first_global = HeaderOf(table).sh_info;
  file_symbol_count_ = entries.size() / sizeof(Elf64_Sym);
  if (first_global == 0 || first_global > file_symbol_count_)
    Damaged("its count of local symbols is wrong");
  symbols.resize(file_symbol_count_);
  const bool has_versions = names.find('@') != names.npos;

  for (size_t index = 0; index < file_symbol_count_; ++index) {
    const auto entry = ReadAs<Elf64_Sym>(&entries[index * sizeof(Elf64_Sym)]);
    if (entry.st_name >= names.size()) Damaged("symbol ", index, " has no valid name");
    Symbol& symbol = symbols[index];
    symbol.name = &names[entry.st_name];
    symbol.value = entry.st_value;
    symbol.size = entry.st_size;
    symbol.type = TypeOf(entry);

    // GNU_UNIQUE, which GCC gives to inline statics, is weak within a module.
    const unsigned binding = ELF64_ST_BIND(entry.st_info);
    if (binding == STB_GLOBAL) symbol.binding = Symbol::Binding::kGlobal;
    if (binding == STB_WEAK || binding == STB_GNU_UNIQUE) symbol.binding = Symbol::Binding::kWeak;
    const bool is_local = index < first_global;
    if (is_local ? binding != STB_LOCAL : symbol.binding == Symbol::Binding::kLocal) {
      Damaged("symbol ", index, " has the wrong binding");
    }
    const unsigned visibility = ELF64_ST_VISIBILITY(entry.st_other);
    if (visibility == STV_PROTECTED) symbol.visibility = Symbol::Visibility::kProtected;
    if (visibility == STV_HIDDEN || visibility == STV_INTERNAL)
      symbol.visibility = Symbol::Visibility::kHidden;

    if (entry.st_shndx == SHN_UNDEF) continue;
    if (entry.st_shndx == SHN_ABS) {
      symbol.kind = Kind::kAbsolute;
    } else if (entry.st_shndx == SHN_COMMON || entry.st_shndx == machine_.large_common_index) {
      if (is_local) Damaged("symbol ", index, " is local and common");
      if (symbol.name == "__gnu_lto_slim") {
        Fail(
            "it is a GCC LTO object, which holds no machine code; compile without -flto, or add "
            "-ffat-lto-objects");
      }
      CheckExtent("common symbol ", symbol.name, symbol.size, symbol.value);
      symbol.kind = Kind::kCommon;
      symbol.is_far = entry.st_shndx != SHN_COMMON;
    } else if (entry.st_shndx == SHN_XINDEX && index < extended_indices.size() / 4) {
      PlaceSymbol(index, ReadAs<uint32_t>(&extended_indices[4 * index]));
    } else {
      PlaceSymbol(index, entry.st_shndx < SHN_LORESERVE ? entry.st_shndx : 0);
    }

    // "f@@V" becomes two symbols, "f" and "f@V". The second goes after the file's own symbols.
    if (is_local || !has_versions) continue;
    const auto [plain, version] = Split(symbol.name, '@');
    if (!version.starts_with('@')) continue;
    symbol.name = plain;
    symbols.push_back(symbols[index]);
    symbols.back().name = versioned_names_.emplace_back(Concat(plain, version));
  }
}

[[gnu::always_inline]] inline void ElfObject::PlaceSymbol(size_t index, uint32_t section) {
  Symbol& symbol = symbols[index];
  if (section == 0 || section >= sections.size())
    Damaged("symbol ", index, " is in no valid section");
  symbol.kind = Kind::kInSection;
  symbol.section = section;
  if (symbol.type == Symbol::Type::kSection) symbol.name = sections[section].name;
  // An assembler's label may be set to anywhere. Sizes are not checked, since an alias has the size
  // of its base wherever it points.
  const bool is_label =
      symbol.binding == Symbol::Binding::kLocal && symbol.type == Symbol::Type::kNone;
  if (sections[section].role != Section::Role::kIgnored && !is_label &&
      symbol.value > sections[section].size) {
    Damaged("symbol ", index, " lies outside its section");
  }
}

void ElfObject::ReadGroup(uint32_t index) {
  const std::string_view words = Table<4>(index);
  const uint32_t signature = HeaderOf(index).sh_info;
  if (words.empty() || signature >= file_symbol_count_)
    Damaged("a section group has no flags or no signature");
  const bool is_comdat = ReadAs<uint32_t>(words.data()) & GRP_COMDAT;
  const bool is_global = symbols[signature].binding != Symbol::Binding::kLocal;
  if (is_comdat)
    groups.push_back({.signature = symbols[signature].name, .symbol = is_global ? signature : 0});
  for (size_t offset = 4; offset < words.size(); offset += 4) {
    const auto member = ReadAs<uint32_t>(&words[offset]);
    if (member == 0 || member >= sections.size())
      Damaged("a section group lists a section that does not exist");
    if (is_comdat) sections[member].group = groups.size();
  }
}

void ElfObject::ReadRelocationTable(uint32_t index, uint32_t symbol_table) {
  constexpr uint32_t kCompactRelocations = 0x40000014;  // SHT_CREL
  const SectionHeader& header = HeaderOf(index);
  const std::string_view section_name = sections[index].name;
  const uint32_t target = header.sh_info;
  if (header.sh_type == SHT_RELA) {
    Table<sizeof(Elf64_Rela)>(index);
    if (target == 0 || target >= sections.size() || HeaderOf(target).sh_type == SHT_RELA ||
        symbol_table == 0 || header.sh_link != symbol_table) {
      Damaged("section ", Printable(section_name), " names no valid section or symbol table");
    }
    next_relocation_table_[index] = std::exchange(next_relocation_table_[target], index);
  } else if (header.sh_type == SHT_REL || header.sh_type == kCompactRelocations) {
    // Clang keeps its call-graph profile, which is not loaded, in REL form.
    if (target < sections.size() && !IsLoaded(HeaderOf(target))) return;
    Fail("section ", Printable(section_name),
         " holds REL or CREL relocations; only RELA is supported");
  } else if (header.sh_entsize == sizeof(Elf64_Rela) && section_name.starts_with(".rela.")) {
    Damaged("section ", Printable(section_name), " has the wrong type");
  }
}

void ElfObject::ReadRelocations(uint32_t section, std::vector<Relocation>& relocations) const {
  relocations.clear();
  if (next_relocation_table_[section] == 0 || HeaderOf(section).sh_type == SHT_RELA) return;
  const Section& target = sections[section];
  const uint64_t size = target.content ? target.size : 0;
  const std::span<const RelocationType> types = machine_.relocation_types;
  const size_t symbol_count = file_symbol_count_;
  for (uint32_t table = section; (table = next_relocation_table_[table]) != 0;) {
    const std::string_view entries = ContentOf(HeaderOf(table));
    const size_t first = relocations.size();
    relocations.resize(first + entries.size() / sizeof(Elf64_Rela));
    const char* entry = entries.data();
    for (Relocation& relocation : std::span(relocations).subspan(first)) {
      const auto offset = ReadAs<uint64_t>(entry + offsetof(Elf64_Rela, r_offset));
      const auto info = ReadAs<uint64_t>(entry + offsetof(Elf64_Rela, r_info));
      const uint32_t number = ELF64_R_TYPE(info);
      const uint32_t symbol = ELF64_R_SYM(info);
      if (number >= types.size() || !types[number].name || symbol >= symbol_count ||
          offset > UINT32_MAX || offset + types[number].operand.width > size) [[unlikely]] {
        RefuseRelocation(target, entry, types, symbol_count);
      }
      relocation = {&types[number], static_cast<uint32_t>(offset), symbol,
                    ReadAs<int64_t>(entry + offsetof(Elf64_Rela, r_addend))};
      entry += sizeof(Elf64_Rela);
    }
  }
}

}  // namespace orclink::format::elf
