// What Microsoft's C++ headers ask of the system through the static msvcprt.lib: shared mutexes,
// timed waits, call_once, the text of errors, and the sort keys of regular expressions.
//
// scripts/windows/runtime also compiles this header, to link LLVM's Windows archives.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "os/windows/win32.h"

namespace orclink::os::windows::stl {

// The system's functions return a byte, and callers read an int.
inline int TryLock(SRWLOCK* lock) { return TryAcquireSRWLockExclusive(lock) != 0; }
inline int TryLockShared(SRWLOCK* lock) { return TryAcquireSRWLockShared(lock) != 0; }

// std::mutex and std::condition_variable, whose other functions are in msvcp140.dll.
struct Mutex {
  std::array<void*, 2> before_lock;
  SRWLOCK lock;
  std::array<void*, 6> after_lock;
  DWORD owner;
  int depth;
};
struct Condition {
  void* before_variable;
  CONDITION_VARIABLE variable;
};

// The system may end a wait a little early. If that is checked for, it counts as a spurious wake.
template <bool kIsChecked>
int WaitFor(Condition* condition, Mutex* mutex, DWORD milliseconds) {
  constexpr int kWoken = 0, kTimedOut = 2;
  const ULONGLONG start = GetTickCount64();
  mutex->owner = ~DWORD{0};
  --mutex->depth;
  const bool is_woken =
      SleepConditionVariableSRW(&condition->variable, &mutex->lock, milliseconds, 0);
  mutex->owner = GetCurrentThreadId();
  ++mutex->depth;
  return is_woken || (kIsChecked && GetTickCount64() - start < milliseconds) ? kWoken : kTimedOut;
}

inline size_t SizeWithoutTrailingSpace(const char* text, size_t size) {
  return std::string_view(text, size).find_last_not_of(std::string_view(" \t\r\n\0", 5)) + 1;
}

// In English if the system has it, as the rest of an error's text is.
inline size_t DescribeSystemError(DWORD code, char** text) {
  constexpr DWORD kFlags =
      FORMAT_MESSAGE_ALLOCATE_BUFFER | FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
  for (const DWORD language : {0x409, 0}) {
    if (const DWORD size = FormatMessageA(kFlags, nullptr, code, language,
                                          reinterpret_cast<char*>(text), 0, nullptr))
      return SizeWithoutTrailingSpace(*text, size);
  }
  return 0;
}

struct Collation {
  UINT code_page;
  const wchar_t* locale;  // Null for "C".
};

// The key by which `[[=a=]]` matches. Returns its size, and writes it if it fits.
template <typename Char>
size_t PrimarySortKey(Char* key, Char* key_end, const Char* first, const Char* last,
                      const Collation* collation) {
  const auto deliver = [&](const auto& whole) {
    if (whole.size() <= static_cast<size_t>(key_end - key)) std::ranges::copy(whole, key);
    return whole.size();
  };
  if (!collation || !collation->locale) return deliver(std::basic_string_view(first, last));
  std::wstring text(first, last);
  if constexpr (sizeof(Char) == 1) {
    const int size = static_cast<int>(text.size());
    text.resize(MultiByteToWideChar(collation->code_page, 0, first, size, text.data(), size));
  }
  const auto map = [&](std::vector<unsigned char>& bytes) {
    constexpr DWORD kPrimary = LCMAP_SORTKEY | LINGUISTIC_IGNORECASE | LINGUISTIC_IGNOREDIACRITIC |
                               NORM_IGNOREKANATYPE | NORM_IGNOREWIDTH;
    bytes.resize(LCMapStringEx(collation->locale, kPrimary, text.data(),
                               static_cast<int>(text.size()),
                               reinterpret_cast<wchar_t*>(bytes.data()),
                               static_cast<int>(bytes.size()), nullptr, nullptr, 0));
  };
  std::vector<unsigned char> bytes;
  map(bytes);  // With no room, this only measures.
  map(bytes);
  return deliver(bytes);
}

}  // namespace orclink::os::windows::stl

// Calls X(name, function), in the namespace above.
#define ORCLINK_STL_SERVICES(X)                                                  \
  X(_Smtx_lock_exclusive, AcquireSRWLockExclusive)                               \
  X(_Smtx_lock_shared, AcquireSRWLockShared)                                     \
  X(_Smtx_try_lock_exclusive, TryLock)                                           \
  X(_Smtx_try_lock_shared, TryLockShared)                                        \
  X(_Smtx_unlock_exclusive, ReleaseSRWLockExclusive)                             \
  X(_Smtx_unlock_shared, ReleaseSRWLockShared)                                   \
  X(_Cnd_timedwait_for, WaitFor<true>)                                           \
  X(_Cnd_timedwait_for_unchecked, WaitFor<false>)                                \
  X(_Thrd_sleep_for, Sleep)                                                      \
  X(__std_init_once_begin_initialize, InitOnceBeginInitialize)                   \
  X(__std_init_once_begin_initialize_clr, InitOnceBeginInitialize)               \
  X(__std_init_once_complete, InitOnceComplete)                                  \
  X(__std_init_once_complete_clr, InitOnceComplete)                              \
  X(__std_init_once_link_alternate_names_and_abort, abort)                       \
  X(__std_get_string_size_without_trailing_whitespace, SizeWithoutTrailingSpace) \
  X(__std_system_error_allocate_message, DescribeSystemError)                    \
  X(__std_system_error_deallocate_message, LocalFree)                            \
  X(__std_regex_transform_primary_char, PrimarySortKey<char>)                    \
  X(__std_regex_transform_primary_wchar_t, PrimarySortKey<wchar_t>)
