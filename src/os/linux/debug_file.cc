// Builds the ELF file that describes an image to a debugger. It is what `objcopy --only-keep-debug`
// would leave of a program linked at the image's addresses: the debugger reads code and data from
// the process.
//
// As in ld, the objects' debug sections are joined by name and then relocated. Nothing has checked
// them, and damage here must not fail a load that would succeed without a debugger, so whatever
// makes no sense is left out.
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <map>
#include <optional>

#include "format/elf/elf.h"
#include "os/debugging.h"
#include "os/linux/cpu/host.h"
#include "os/linux/debugger.h"

namespace orclink::os {
namespace {

using format::PlacedObject;
using format::elf::ElfObject;
using format::elf::SectionHeader;

constexpr uint64_t kLargestUnpackedSection = kGiB;
constexpr size_t kMostDebugSectionNames = 100;  // DWARF has about twenty.

// Undoes -gz: an ELF compression header, or in a .zdebug section "ZLIB" and a big-endian size.
std::optional<std::string> Unpack(std::string_view name, const SectionHeader& section,
                                  std::string_view bytes) {
  Elf64_Chdr header{.ch_type = ELFCOMPRESS_ZLIB};
  if (section.sh_flags & SHF_COMPRESSED) {
    if (bytes.size() >= sizeof(header)) header = ReadAs<Elf64_Chdr>(bytes.data());
    bytes = Slice(bytes, sizeof(header));
  } else if (name.starts_with(".z") && ConsumePrefix(bytes, "ZLIB")) {
    header.ch_size = ReadBigEndian(bytes.substr(0, 8));
    bytes = Slice(bytes, 8);
  } else {
    return std::string(bytes);
  }
  if (header.ch_size > kLargestUnpackedSection) return std::nullopt;
  // The buffer is not zeroed, since a damaged header may claim far more than the content holds.
  const std::unique_ptr<char[]> unpacked(new char[header.ch_size]);
  uLongf size = header.ch_size;
  if (header.ch_type != ELFCOMPRESS_ZLIB) {
    size = ZSTD_decompress(unpacked.get(), size, bytes.data(), bytes.size());
    if (ZSTD_isError(size)) return std::nullopt;
  } else if (uncompress(reinterpret_cast<Bytef*>(unpacked.get()), &size,
                        reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != Z_OK) {
    return std::nullopt;
  }
  return std::string(unpacked.get(), size);
}

// gdb cannot find our thread-local blocks, and would show another library's bytes as the variable.
// An offset that leads nowhere makes that an error. Compilers give it as an 8-byte constant, even
// where the relocation covers only half.
void MakeThreadLocalUnreadable(std::string& dwarf, uint64_t site) {
  constexpr char kConst8u = 0x0e;  // DW_OP_const8u
  if (site > 0 && dwarf[site - 1] == kConst8u && dwarf.size() - site >= 8)
    WriteAs(&dwarf[site], uint64_t{1} << 55);
}

class DebugLinker {
 public:
  explicit DebugLinker(const DebugView& view) : view_(view) {
    // gdb's `step` goes on through a section named .plt. No section may lie at address 0, or gdb
    // would take the discarded functions for real.
    AddMemory(".text", {view.code.begin, view.stubs.begin}, SHF_EXECINSTR);
    AddMemory(".plt", view.stubs, SHF_EXECINSTR);
    AddMemory(".rodata", {view.stubs.end, view.code.end}, 0);
    AddMemory(".data", view.data.empty() ? AddressRange{view.code.end, view.code.end} : view.data,
              SHF_WRITE);
    for (const PlacedObject& placed : view.objects) {
      const auto& object = static_cast<const ElfObject&>(*placed.object);
      AddSymbols(placed);
      pieces_.assign(object.sections.size(), {});
      for (size_t index = 0; index < pieces_.size(); ++index) Join(placed, object, index);
      for (size_t index = 0; index < pieces_.size(); ++index) {
        const SectionHeader& table = object.HeaderOf(index);
        if (table.sh_type == SHT_RELA && table.sh_info < pieces_.size())
          Relocate(placed, object.ContentOf(table), pieces_[table.sh_info]);
      }
    }
  }

  std::string Write() {
    std::string file(sizeof(Elf64_Ehdr), '\0');
    const auto add_section = [&](Elf64_Shdr header, std::string_view content) {
      file.resize(header.sh_offset = AlignUp(file.size(), 8));
      file += content;
      header.sh_size = content.size();
      sections_.push_back(header);
    };
    for (const auto& [name, content] : joined_)
      add_section({AddName(name), SHT_PROGBITS, 0, AddressOf(name)}, content);
    const auto globals = std::ranges::stable_partition(symbols_, [](const Elf64_Sym& symbol) {
      return ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
    });
    const auto names_index = static_cast<uint16_t>(sections_.size() + 1);
    add_section({.sh_name = AddName(".symtab"),
                 .sh_type = SHT_SYMTAB,
                 .sh_link = names_index,
                 .sh_info = static_cast<uint32_t>(symbols_.size() - globals.size()),
                 .sh_entsize = sizeof(Elf64_Sym)},
                BytesOf(symbols_));
    const uint32_t own_name = AddName(".strtab");
    add_section({own_name, SHT_STRTAB}, names_);

    Elf64_Ehdr header = format::elf::SharedLibraryHeader(HostMachine(), 0);
    header.e_type = ET_EXEC;
    file.resize(header.e_shoff = AlignUp(file.size(), 8));
    header.e_shnum = sections_.size();
    header.e_shstrndx = names_index;
    WriteAs(file.data(), header);
    return file.append(BytesOf(sections_));
  }

 private:
  // Where one of the current object's sections went.
  struct Piece {
    std::pair<const std::string, std::string>* joined = nullptr;
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  // The joined frames are not in memory, but must seem to be within reach of the code.
  uint64_t AddressOf(std::string_view joined_name) const {
    return joined_name == ".eh_frame" ? view_.code.begin : 0;
  }

  uint32_t AddName(std::string_view name) {
    names_.append(name).push_back('\0');
    return names_.size() - name.size() - 1;
  }

  void AddMemory(std::string_view name, AddressRange range, uint64_t flags) {
    sections_.push_back(
        {AddName(name), SHT_NOBITS, SHF_ALLOC | flags, range.begin, 0, range.size()});
  }

  void AddSymbols(const PlacedObject& placed) {
    using format::Symbol;
    for (size_t index = 0; index < placed.object->symbols.size(); ++index) {
      const Symbol& symbol = placed.object->symbols[index];
      const bool is_local = symbol.binding == Symbol::Binding::kLocal;
      if (symbol.type == Symbol::Type::kFile)
        symbols_.push_back({AddName(symbol.name), STT_FILE, 0, SHN_ABS});
      uint64_t address = placed.symbol_addresses[index];
      if (symbol.kind == Symbol::Kind::kInSection) {
        const std::optional<uint64_t> section = placed.section_addresses[symbol.section];
        if (!section || (!is_local && address != *section + symbol.value)) continue;
        address = *section + symbol.value;
      } else if (symbol.kind != Symbol::Kind::kCommon) {
        continue;
      }
      const auto home = std::ranges::find_if(sections_, [&](const Elf64_Shdr& memory) {
        return address - memory.sh_addr < memory.sh_size;
      });
      if (home == sections_.end() || symbol.name.empty() || symbol.type == Symbol::Type::kSection)
        continue;
      int type = home->sh_flags & SHF_EXECINSTR ? STT_FUNC : STT_OBJECT;
      if (symbol.type == Symbol::Type::kIndirectFunction) type = STT_GNU_IFUNC;
      if (is_local && symbol.type == Symbol::Type::kNone) type = STT_NOTYPE;
      symbols_.push_back(
          {AddName(symbol.name),
           static_cast<uint8_t>(ELF64_ST_INFO(is_local ? STB_LOCAL : STB_GLOBAL, type)), 0,
           static_cast<uint16_t>(home - sections_.begin()), address, symbol.size});
    }
  }

  // Debug sections of discarded groups are kept, as the object's other DWARF refers to them.
  void Join(const PlacedObject& placed, const ElfObject& object, size_t index) {
    const format::Section& section = object.sections[index];
    const SectionHeader& header = object.HeaderOf(index);
    std::string name(section.name);
    if (name.starts_with(".zdebug_")) name.erase(1, 1);
    std::optional<std::string> content;
    if (const std::optional<uint64_t> address = placed.section_addresses[index]) {
      // Read from the image, since a large section's pages in the input have been discarded.
      if (section.role == format::Section::Role::kUnwind)
        content.emplace(AsPointer(*address), section.size);
    } else if (name.starts_with(".debug_") && header.sh_type != SHT_NULL &&
               !(header.sh_flags & (SHF_ALLOC | SHF_EXCLUDE))) {
      content = Unpack(section.name, header, object.ContentOf(header));
    }
    if (!content || (joined_.size() >= kMostDebugSectionNames && !joined_.contains(name))) return;
    auto& joined = *joined_.try_emplace(name).first;
    pieces_[index] = {&joined, joined.second.size(), content->size()};
    joined.second += *content;
  }

  // Nothing if the symbol's section was discarded.
  std::optional<uint64_t> ValueOf(const PlacedObject& placed, uint32_t index) const {
    const format::Symbol& symbol = placed.object->symbols[index];
    const bool is_local = symbol.binding == format::Symbol::Binding::kLocal;
    if (symbol.kind != format::Symbol::Kind::kInSection)
      return is_local ? symbol.value : placed.symbol_addresses[index];
    if (const auto address = placed.section_addresses[symbol.section])
      return *address + symbol.value;
    if (pieces_[symbol.section].joined) return pieces_[symbol.section].offset + symbol.value;
    // Another copy of a function has frames and lines of its own, but a variable is shared.
    return is_local || IsInCode(placed, symbol) ? std::nullopt
                                                : std::optional(placed.symbol_addresses[index]);
  }

  static bool IsInCode(const PlacedObject& placed, const format::Symbol& symbol) {
    return placed.object->sections[symbol.section].role == format::Section::Role::kCode;
  }

  void Relocate(const PlacedObject& placed, std::string_view table, const Piece& piece) {
    if (!piece.joined) return;
    auto& [name, content] = *piece.joined;
    // gdb ignores code at address 0, but in these lists a 0 would end the list.
    const uint64_t tombstone = name == ".debug_ranges" || name == ".debug_loc" ? 1 : 0;
    for (; table.size() >= sizeof(Elf64_Rela); table.remove_prefix(sizeof(Elf64_Rela))) {
      const auto [offset, info, addend] = ReadAs<Elf64_Rela>(table.data());
      const uint32_t index = ELF64_R_SYM(info);
      if (ELF64_R_TYPE(info) >= HostMachine().relocation_types.size() ||
          index >= placed.object->symbols.size())
        continue;
      const format::RelocationType& type = HostMachine().relocation_types[ELF64_R_TYPE(info)];
      const uint64_t width = type.operand.width;
      if (type.referent == format::Referent::kNothing || offset > piece.size ||
          width > piece.size - offset)
        continue;

      const uint64_t site = piece.offset + offset;
      const std::optional<uint64_t> target = ValueOf(placed, index);
      const uint64_t value =
          target ? *target + addend - (type.operand.IsPcRelative() ? AddressOf(name) + site : 0)
                 : tombstone;
      std::memcpy(&content[site], &value, width);
      if (type.referent == format::Referent::kTlsBlockOffset)
        MakeThreadLocalUnreadable(content, site);
      // In a discarded function's frame record, the size comes next. It must cover nothing.
      if (!target && name == ".eh_frame" && IsInCode(placed, placed.object->symbols[index])) {
        std::memset(&content[site], 0, std::min(piece.size - offset, 2 * width));
      }
    }
  }

  const DebugView& view_;
  std::vector<Elf64_Shdr> sections_{1};
  std::vector<Elf64_Sym> symbols_{1};
  std::string names_ = std::string(1, '\0');
  std::map<std::string, std::string> joined_;
  std::vector<Piece> pieces_;
};

}  // namespace

std::string LinkDebugFile(const DebugView& view) { return DebugLinker(view).Write(); }

}  // namespace orclink::os
