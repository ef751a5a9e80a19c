// What Microsoft's <format> and <print> ask of the system: the lead bytes of a code page, and
// output of UTF-8 to a console. Their errors are the system's codes.
#include <io.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <vector>

#include "os/runtime.h"
#include "os/windows/builtins.h"
#include "os/windows/win32.h"

namespace orclink::os::windows {
namespace {

// The headers' _Cvtvec.
struct Encoding {
  UINT code_page;
  UINT longest_character;
  int is_c_locale;
  std::array<uint8_t, 32> lead_bytes;  // A bit for each byte.
};

DWORD DescribeEncoding(UINT code_page, Encoding* encoding) {
  *encoding = {};
  CPINFOEXW facts{};
  if (!GetCPInfoExW(code_page, 0, &facts)) return GetLastError();
  *encoding = {facts.CodePage, facts.MaxCharSize};
  for (int range = 0; range < MAX_LEADBYTES && facts.LeadByte[range] != 0; range += 2) {
    for (unsigned byte = facts.LeadByte[range]; byte <= facts.LeadByte[range + 1]; ++byte)
      encoding->lead_bytes[byte / 8] |= 1 << byte % 8;
  }
  return ERROR_SUCCESS;
}

struct Console {
  HANDLE handle;
  DWORD error;
};

// std::print writes bytes after ERROR_FILE_NOT_FOUND, and nothing after ERROR_NOT_SUPPORTED.
Console ConsoleOf(FILE* stream) {
  constexpr int kNoOutput = -2;
  const int descriptor = stream ? _fileno(stream) : -1;
  if (descriptor == kNoOutput) return {nullptr, ERROR_NOT_SUPPORTED};
  HANDLE handle = descriptor < 0 ? INVALID_HANDLE_VALUE : AsPointer(_get_osfhandle(descriptor));
  if (handle == INVALID_HANDLE_VALUE) return {nullptr, ERROR_INVALID_PARAMETER};
  DWORD mode = 0;
  if (!GetConsoleMode(handle, &mode)) return {nullptr, ERROR_FILE_NOT_FOUND};
  return {handle, ERROR_SUCCESS};
}

// The caller expects no exception, so the text goes in pieces through a buffer on the stack.
DWORD PrintToConsole(HANDLE console, const char* text, size_t size) {
  if (console == INVALID_HANDLE_VALUE || !text) return ERROR_INVALID_PARAMETER;
  constexpr int kRoom = 2048;
  std::array<wchar_t, kRoom> wide;
  for (std::string_view rest(text, size); !rest.empty();) {
    int piece = rest.size() > kRoom ? kRoom : static_cast<int>(rest.size());
    // A piece must not end inside a character, which has up to three bytes of the form 10xxxxxx.
    while (rest.size() > kRoom && piece > kRoom - 3 && (rest[piece] & 0xc0) == 0x80) --piece;
    const int length = MultiByteToWideChar(CP_UTF8, 0, &rest.front(), piece, wide.data(), kRoom);
    if (length == 0 || !WriteConsoleW(console, wide.data(), length, nullptr, nullptr))
      return GetLastError();
    rest.remove_prefix(piece);
  }
  return ERROR_SUCCESS;
}

DWORD EndConsoleLine(HANDLE console) { return PrintToConsole(console, "\n", 1); }

}  // namespace

void AddStlText(std::vector<Builtin>& builtins) {
  builtins.insert(builtins.end(),
                  {
                      Helper("__std_get_cvt", DescribeEncoding),
                      Helper("__std_get_unicode_console_handle_from_file_stream", ConsoleOf),
                      Helper("__std_print_to_unicode_console", PrintToConsole),
                      Helper("__std_print_newline_only_to_unicode_console", EndConsoleLine),
                  });
}

}  // namespace orclink::os::windows
