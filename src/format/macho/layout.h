// The structures and numbers of a Mach-O file, as <mach-o/loader.h>, <mach-o/nlist.h> and
// <mach-o/reloc.h> lay them down. Those headers exist only on a Mac.
#pragma once

#include <array>
#include <cstdint>

namespace orclink::format::macho {

constexpr uint32_t kMagic = 0xfeedfacf;
constexpr uint32_t kCpuArm64 = 0x0100000c;
constexpr uint32_t kSubsectionsViaSymbols = 0x2000;

enum class FileType : uint32_t { kObject = 1, kProgram = 2, kLibrary = 6, kBundle = 8 };

struct FileHeader {
  uint32_t magic;
  uint32_t cpu;
  uint32_t cpu_subtype;
  FileType type;
  uint32_t command_count;
  uint32_t commands_size;
  uint32_t flags;
  uint32_t reserved;
};

enum class CommandType : uint32_t { kSymbolTable = 0x2, kSegment = 0x19, kBuildVersion = 0x32 };

struct Command {
  CommandType type;
  uint32_t size;
};

using FixedName = std::array<char, 16>;  // Not terminated if it is full.

// Its section headers follow it.
struct SegmentCommand {
  Command command;
  FixedName name;
  uint64_t address;
  uint64_t size;
  uint64_t file_offset;
  uint64_t file_size;
  uint32_t max_protection;
  uint32_t protection;
  uint32_t section_count;
  uint32_t flags;
};

struct SymbolTableCommand {
  Command command;
  uint32_t symbols_offset;
  uint32_t symbol_count;
  uint32_t names_offset;
  uint32_t names_size;
};

struct BuildVersionCommand {
  static constexpr uint32_t kMacOs = 1;

  Command command;
  uint32_t platform;
};

enum class SectionType : uint8_t {
  kRegular = 0x0,
  kZeroFill = 0x1,
  kStrings = 0x2,
  kLiterals4 = 0x3,
  kLiterals8 = 0x4,
  kLiteralPointers = 0x5,
  kConstructors = 0x9,
  kDestructors = 0xa,
  kCoalesced = 0xb,
  kLargeZeroFill = 0xc,
  kLiterals16 = 0xe,
  kThreadData = 0x11,
  kThreadZeroFill = 0x12,
  kThreadDescriptors = 0x13,
  kConstructorOffsets = 0x16,
};

struct SectionHeader {
  static constexpr uint32_t kPureInstructions = 0x80000000;
  static constexpr uint32_t kDebug = 0x02000000;
  static constexpr uint32_t kSomeInstructions = 0x400;

  SectionType type() const { return static_cast<SectionType>(flags & 0xff); }

  FixedName name;
  FixedName segment;
  uint64_t address;
  uint64_t size;
  uint32_t file_offset;
  uint32_t log2_alignment;
  uint32_t relocations_offset;
  uint32_t relocation_count;
  uint32_t flags;
  std::array<uint32_t, 3> reserved;
};

struct SymbolEntry {
  // In `type`.
  static constexpr uint8_t kDebugBits = 0xe0;
  static constexpr uint8_t kPrivateExtern = 0x10;
  static constexpr uint8_t kExternal = 0x1;
  enum class Kind : uint8_t { kUndefined = 0x0, kAbsolute = 0x2, kAlias = 0xa, kInSection = 0xe };
  // In `flags`.
  static constexpr uint16_t kWeakReference = 0x40;
  static constexpr uint16_t kWeakDefinition = 0x80;
  static constexpr uint16_t kResolver = 0x100;
  static constexpr uint16_t kAlternateEntry = 0x200;

  Kind kind() const { return static_cast<Kind>(type & 0xe); }
  unsigned log2_common_alignment() const { return flags >> 8 & 0xf; }

  uint32_t name_offset;
  uint8_t type;
  uint8_t section;  // Counted from 1.
  uint16_t flags;
  uint64_t value;
};

struct RelocationEntry {
  // A symbol's index if is_external, or else a section's, counted from 1.
  uint32_t target() const { return info & 0xffffff; }
  bool is_pc_relative() const { return info >> 24 & 1; }
  unsigned width() const { return 1U << (info >> 25 & 3); }
  bool is_external() const { return info >> 27 & 1; }
  unsigned type() const { return info >> 28; }

  uint32_t offset;
  uint32_t info;
};

}  // namespace orclink::format::macho
