// What holds for COFF files as a whole: recognising one, and the symbols that the linker defines.
#include <array>
#include <utility>

#include "format/coff/coff.h"
#include "format/identify.h"

namespace orclink::format::coff {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExtendedMagic = "\0\0\xff\xff"sv;
constexpr std::string_view kBigObjectClass =
    "\xc7\xa1\xba\xd1\xee\xba\xa9\x4b\xaf\x20\xfa\xf6\x6a\xa4\xdc\xb8"sv;

// Null if the number is no machine's, so that the file is not COFF.
const char* MachineName(uint16_t machine) {
  constexpr auto kNames =
      std::to_array<std::pair<uint16_t, const char*>>({{kMachineAmd64, "x86-64"},
                                                       {0x14c, "i386"},
                                                       {0xaa64, "AArch64"},
                                                       {0xa641, "Arm64EC"},
                                                       {0x1c4, "32-bit Arm"}});
  for (const auto& [number, name] : kNames) {
    if (number == machine) return name;
  }
  return nullptr;
}

uint16_t MachineOfExtendedHeader(std::string_view start) {
  if (start.size() < sizeof(ImportHeader)) Fail("it is truncated inside its COFF header");
  const auto header = ReadAs<ExtendedHeader>(start.data());
  if (header.version == 0) return header.machine;
  if (start.size() < sizeof(BigHeader)) Fail("it is truncated inside its COFF header");
  if (!start.substr(sizeof(header)).starts_with(kBigObjectClass)) {
    Fail(
        "it is an object for link-time code generation, which holds no machine code; compile "
        "without /GL");
  }
  return header.machine;
}

}  // namespace

void CoffFormat::CheckStart(std::string_view start) const {
  // An object's own content may spell a tar's mark.
  if (IsTar(start) && ReadAs<uint16_t>(start.data()) != kMachineAmd64 &&
      !start.starts_with(kExtendedMagic))
    RefuseForeignFile(start, "COFF", "Windows");
  if (start.starts_with("MZ")) {
    Fail(
        "it is a DLL or an executable, not a relocatable object; open a DLL with "
        "tvm_ffi.load_module, or pass it in libraries=");
  }
  if (start.size() < sizeof(uint16_t)) RefuseForeignFile(start, "COFF", "Windows");
  uint16_t machine = ReadAs<uint16_t>(start.data());
  if (start.starts_with(kExtendedMagic)) {
    machine = MachineOfExtendedHeader(start);
    if (!MachineName(machine)) Damaged("its header names no known CPU");
  }
  if (!MachineName(machine)) RefuseForeignFile(start, "COFF", "Windows");
  if (machine != kMachineAmd64) {
    Fail("it is for another CPU architecture, ", MachineName(machine), ", and this process is ",
         cpu().name);
  }
  if (start.size() < sizeof(FileHeader)) Fail("it is truncated inside its COFF header");
}

std::unique_ptr<Object> CoffFormat::Parse(std::string name, Buffer buffer) const {
  CheckStart(buffer.bytes);
  return std::make_unique<CoffObject>(std::move(name), std::move(buffer));
}

void CoffFormat::ForEachName(std::string_view spelling,
                             FunctionRef<void(std::string_view)> visit) const {
  ConsumePrefix(spelling, kImportPrefix);
  visit(spelling);
}

std::string_view CoffFormat::WithoutVersion(std::string_view name) const {
  return name.substr(name.rfind('!') + 1);
}

std::optional<LinkerSymbol> CoffFormat::FindLinkerSymbol(std::string_view name) const {
  if (name == "__ImageBase") return LinkerSymbol{LinkerSymbol::Kind::kImageBase};
  if (name == "_tls_index") return LinkerSymbol{LinkerSymbol::Kind::kTlsBlock};
  return std::nullopt;
}

}  // namespace orclink::format::coff
