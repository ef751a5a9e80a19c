#include "format/identify.h"

#include <algorithm>
#include <initializer_list>

#include "support/bytes.h"
#include "support/error.h"

namespace orclink::format {

bool IsTar(std::string_view start) { return Slice(start, 257).starts_with("ustar"); }

void RefuseForeignFile(std::string_view start, std::string_view wanted, std::string_view system) {
  using namespace std::string_view_literals;
  const auto starts_with = [&](std::initializer_list<std::string_view> magics) {
    return std::ranges::any_of(magics, [&](auto magic) { return start.starts_with(magic); });
  };
  if (start.empty()) Fail("it is empty");
  if (IsTar(start)) {
    throw Error("it is a tar file; pass the objects in it (Python's orclink.load does)",
                Error::Kind::kPacked);
  }
  if (starts_with({"\x1f\x8b"})) {
    throw Error("it is compressed with gzip; unpack it (Python's orclink.load does if it is a tar)",
                Error::Kind::kPacked);
  }
  if (starts_with({"\x28\xb5\x2f\xfd", "\3757zXZ", "BZh", "\x04\x22\x4d\x18", "PK\x03\x04"})) {
    Fail("it is compressed (zstd, xz, bzip2, lz4 or zip); unpack it first");
  }
  if (starts_with({"; ModuleID", "source_filename"})) {
    Fail("it is LLVM IR, not an object file; load it with orclink-llvm");
  }
  if (starts_with({"BC\xc0\xde", "\xde\xc0\x17\x0b"})) {
    Fail(
        "it is LLVM bitcode, which holds no machine code; compile without -flto, or load it "
        "with orclink-llvm");
  }
  const std::string advice = Concat("; compile for ", system, ", to ", wanted);
  if (starts_with({"\177ELF"})) Fail("it is an ELF file, for Linux", advice);
  if (starts_with(
          {"\xcf\xfa\xed\xfe", "\xce\xfa\xed\xfe", "\xca\xfe\xba\xbe", "\xca\xfe\xba\xbf"})) {
    Fail("it is a Mach-O file, for macOS", advice);
  }
  // COFF has no magic number. These are its machines, its extended headers, and a DLL.
  if (starts_with({"\x64\x86", "\x4c\x01", "\x64\xaa", "\x41\xa6", "\0\0\xff\xff"sv, "MZ"})) {
    Fail("it is not ", wanted, ": it starts like COFF, for Windows", advice);
  }
  Fail("it is not ", wanted == "ELF" ? "an " : "a ", wanted, " object file or an archive");
}

}  // namespace orclink::format
