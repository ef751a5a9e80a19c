#include "os/windows/win32.h"

#include <algorithm>

#include "support/text.h"

namespace orclink::os::windows {

std::wstring Wide(std::string_view text) {
  std::wstring result(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, result.data(), size));
  return result;
}

std::string Narrow(std::wstring_view text) {
  std::string result(3 * text.size(), '\0');
  result.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                    result.data(), static_cast<int>(result.size()), nullptr,
                                    nullptr));
  return result;
}

std::string ErrorText(DWORD code) {
  const std::wstring text = TextFrom([&](wchar_t* buffer, DWORD) {
    return FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code,
                          0, buffer, 1024, nullptr);
  });
  return Concat(Narrow(text.substr(0, text.find_last_not_of(L". \r\n") + 1)), " (error ", code,
                ")");
}

Handle OpenFileHandle(const std::wstring& path, DWORD access, DWORD disposition) {
  HANDLE file =
      CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                  nullptr, disposition, FILE_ATTRIBUTE_NORMAL, nullptr);
  return Handle(file == INVALID_HANDLE_VALUE ? nullptr : file);
}

bool IsFile(const std::wstring& path) {
  // The answer for a missing file has every bit set.
  return (GetFileAttributesW(path.c_str()) & FILE_ATTRIBUTE_DIRECTORY) == 0;
}

std::vector<std::wstring> FoldersIn(const wchar_t* variable) {
  const std::wstring list = TextFrom(
      [&](wchar_t* text, DWORD size) { return GetEnvironmentVariableW(variable, text, size); });
  std::vector<std::wstring> folders;
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(L';', start), list.size());
    if (end > start) folders.push_back(list.substr(start, end - start));
  }
  return folders;
}

}  // namespace orclink::os::windows
