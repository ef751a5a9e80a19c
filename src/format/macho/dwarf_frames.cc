#include "format/macho/dwarf_frames.h"

namespace orclink::format::macho {
namespace {

// DWARF's numbers for registers, and for instructions.
constexpr unsigned kFramePointer = 29;
constexpr unsigned kLinkRegister = 30;
constexpr unsigned kStackPointer = 31;
constexpr unsigned kVectorRegisters = 64;
constexpr char kSavedAt = 0x05;      // DW_CFA_offset_extended
constexpr char kDefineFrame = 0x0c;  // DW_CFA_def_cfa

void AppendUleb(std::string& out, uint32_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

template <typename T>
void AppendWord(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

// DW_EH_PE_absptr, with or without DW_EH_PE_indirect.
char EncodingOf(const FramePointer& pointer) { return pointer.is_indirect ? '\x80' : '\0'; }

}  // namespace

// The encodings are those of <mach-o/compact_unwind_encoding.h>. A frame-based function has x29
// pointing to its saved x29 and x30. A frameless one has moved sp by a fixed amount, and its return
// address is still in x30. Either way, further registers are saved in pairs, downwards from the
// top.
void TranslateCompactEncoding(uint32_t encoding, FunctionFrame& frame) {
  frame.rules.units = "\x01\x78\x1e";  // Code counts in bytes and data in -8; x30 is the return.
  std::string& out = frame.instructions;
  unsigned slot = 0;
  const auto saved = [&](unsigned number) {
    out += kSavedAt;
    AppendUleb(out, number);
    AppendUleb(out, ++slot);
  };
  const bool has_frame = ModeOf(encoding) == CompactMode::kFrame;
  out += kDefineFrame;
  AppendUleb(out, has_frame ? kFramePointer : kStackPointer);
  AppendUleb(out, has_frame ? 16 : 16 * (encoding >> 12 & 0xfff));
  if (has_frame) {
    saved(kLinkRegister);
    saved(kFramePointer);
  }
  for (unsigned index = 0; index < 10; ++index) {
    if (encoding >> index / 2 & 0x1) saved(19 + index);
  }
  for (unsigned index = 0; index < 8; ++index) {
    if (encoding >> index / 2 & 0x100) saved(kVectorRegisters + 8 + index);
  }
}

AddressRange RecordsOfFunction(uint64_t fde) {
  return {fde + 4 - ReadAs<uint32_t>(AsPointer(fde + 4)),
          fde + 4 + ReadAs<uint32_t>(AsPointer(fde))};
}

void FrameWriter::Add(const FunctionFrame& frame) {
  const auto append_pointer = [&](Target target) {
    relocations.push_back(
        {&kPointerRelocation, static_cast<uint32_t>(content.size()), target.symbol, target.addend});
    AppendWord<uint64_t>(content, 0);
  };
  const auto finish_record = [&](size_t start, std::string_view instructions) {
    content += instructions;
    content.resize(AlignUp(content.size(), 8));  // A zero is DW_CFA_nop.
    WriteAs<uint32_t>(&content[start], content.size() - start - 4);
  };
  const auto& personality = frame.rules.personality;
  const auto& table = frame.exception_table;

  const size_t cie = content.size();
  AppendWord<uint64_t>(content, 0);  // The length, and the id of a CIE.
  content += frame.rules.version;
  content += Concat("z", personality ? "P" : "", table ? "L" : "", "R", frame.rules.letters);
  content += '\0';
  content += frame.rules.units;
  AppendUleb(content, (personality ? 9 : 0) + (table ? 1 : 0) + 1);
  if (personality) {
    content += EncodingOf(*personality);
    append_pointer(personality->target);
  }
  if (table) content += EncodingOf(*table);
  content += EncodingOf({});
  finish_record(cie, frame.rules.instructions);

  const size_t fde = content.size();
  AppendWord<uint32_t>(content, 0);
  AppendWord<uint32_t>(content, content.size() - cie);
  records.emplace_back(fde, relocations.size());
  append_pointer(frame.function);
  AppendWord<uint64_t>(content, frame.size);
  AppendUleb(content, table ? 8 : 0);
  if (table) append_pointer(table->target);
  finish_record(fde, frame.instructions);
  if (content.size() > UINT32_MAX) Fail("its unwind records are past the limit of 4 GiB");
}

}  // namespace orclink::format::macho
