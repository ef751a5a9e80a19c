// The headers of a DLL, as far as orclink writes or reads them.
#pragma once

#include <cstdint>
#include <span>

#include "os/windows/win32.h"
#include "support/address_range.h"

namespace orclink::os::windows {

struct ImageHeaders {
  IMAGE_DOS_HEADER dos;
  IMAGE_NT_HEADERS64 nt;
};

// For a DLL that has no sections yet.
inline ImageHeaders DllHeaders(uint64_t image_size) {
  ImageHeaders headers{};
  headers.dos.e_magic = IMAGE_DOS_SIGNATURE;
  headers.dos.e_lfanew = sizeof(headers.dos);
  headers.nt.Signature = IMAGE_NT_SIGNATURE;
  IMAGE_FILE_HEADER& file = headers.nt.FileHeader;
  file.Machine = IMAGE_FILE_MACHINE_AMD64;
  file.SizeOfOptionalHeader = sizeof(IMAGE_OPTIONAL_HEADER64);
  file.Characteristics =
      IMAGE_FILE_EXECUTABLE_IMAGE | IMAGE_FILE_LARGE_ADDRESS_AWARE | IMAGE_FILE_DLL;
  IMAGE_OPTIONAL_HEADER64& image = headers.nt.OptionalHeader;
  image.Magic = IMAGE_NT_OPTIONAL_HDR64_MAGIC;
  image.ImageBase = 0x180000000;
  image.SectionAlignment = 4096;
  image.FileAlignment = image.SizeOfHeaders = 512;
  image.MajorOperatingSystemVersion = image.MajorSubsystemVersion = 6;
  image.SizeOfImage = static_cast<DWORD>(image_size);
  image.Subsystem = IMAGE_SUBSYSTEM_WINDOWS_GUI;
  image.DllCharacteristics = IMAGE_DLLCHARACTERISTICS_HIGH_ENTROPY_VA |
                             IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE |
                             IMAGE_DLLCHARACTERISTICS_NX_COMPAT;
  image.NumberOfRvaAndSizes = IMAGE_NUMBEROF_DIRECTORY_ENTRIES;
  return headers;
}

// True if a loaded DLL has code at `address`. An export table does not say what it lists.
inline bool IsCodeOfDll(HMODULE dll, uint64_t address) {
  const uint64_t base = AsAddress(dll);
  const auto* headers =
      AsPointer<IMAGE_NT_HEADERS64*>(base + AsPointer<IMAGE_DOS_HEADER*>(base)->e_lfanew);
  for (const auto& section :
       std::span(IMAGE_FIRST_SECTION(headers), headers->FileHeader.NumberOfSections)) {
    if (address - base - section.VirtualAddress < section.Misc.VirtualSize) {
      return (section.Characteristics & IMAGE_SCN_MEM_EXECUTE) != 0;
    }
  }
  return false;
}

}  // namespace orclink::os::windows
