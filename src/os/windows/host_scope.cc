#include "os/windows/host_scope.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace orclink::os::windows {
namespace {

// What compilers ask for on their own. The runtime's DLLs and the builtins take their place.
constexpr std::string_view kRuntimeLibraries =
    " kernel32 legacy_stdio_definitions libcmt libcmtd libcpmt libcpmtd libucrt libvcruntime "
    "msvcprt msvcprtd msvcrt msvcrtd oldnames ucrt uuid vcruntime ";

std::string LowerCase(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  return result;
}

bool IsArchiveName(std::string_view name) {
  return LowerCase(name).ends_with(".lib") || name.ends_with(".a");
}

// Empty for a bare name.
std::string_view FolderOf(std::string_view path) {
  return path.substr(0, path.find_last_of("/\\") + 1);
}

}  // namespace

std::string FindArchive(std::string_view file, std::vector<std::wstring> folders) {
  if (!FolderOf(file).empty()) return IsFile(Wide(file)) ? std::string(file) : "";
  std::ranges::move(FoldersIn(L"LIB"), std::back_inserter(folders));
  for (const std::wstring& folder : folders) {
    if (const std::wstring path = folder + L"\\" + Wide(file); IsFile(path)) return Narrow(path);
  }
  return "";
}

WindowsScope::WindowsScope(const LibraryWords& words) {
  std::ranges::transform(words.folders, std::back_inserter(folders_), Wide);
  // An import library's DLL often lies beside it.
  for (const LibraryWord& word : words.libraries) {
    if (IsArchiveName(word.text) && !FolderOf(word.text).empty())
      folders_.push_back(Wide(FolderOf(word.text)));
  }
  for (const LibraryWord& word : words.libraries) AddLibrary(word);
  std::ranges::transform(dlls_, std::back_inserter(named_paths_), PathOf);
}

void WindowsScope::AddLibrary(const LibraryWord& word) {
  const std::string& name = word.text;
  std::vector<std::string> files = {name};
  if (word.kind == LibraryWord::Kind::kName) {
    files = {Concat(name, ".lib"), Concat("lib", name, ".lib"), Concat("lib", name, ".a"),
             Concat(name, ".dll"), Concat("lib", name, ".dll")};
  }
  for (const std::string& file : files) {
    if (!IsArchiveName(file)) {
      if (AddDll(file)) return;
    } else if (std::string path = FindArchive(file, folders_); !path.empty()) {
      return archives.push_back({std::move(path), word.words_before, dlls_.size()});
    }
  }
  Fail("cannot find the library ", word.kind == LibraryWord::Kind::kName ? "-l" : "",
       Printable(name),
       FolderOf(name).empty() ? ": give its path, or its folder with -L"
                              : ": No such file or directory");
}

bool WindowsScope::AddDll(std::string_view path_or_name) {
  HMODULE dll = OpenDll(path_or_name, folders_);
  if (dll && std::ranges::count(dlls_, dll) == 0) dlls_.push_back(dll);
  return dll != nullptr;
}

// A missing default library is no error. Any symbol that is then undefined gets reported.
std::string WindowsScope::AddDefaultLibrary(std::string_view name) {
  const std::string_view stem =
      LowerCase(name).ends_with(".lib") ? name.substr(0, name.size() - 4) : name;
  if (Contains(kRuntimeLibraries, Concat(" ", LowerCase(stem), " "))) return "";
  std::string path =
      FindArchive(name.ends_with(".a") ? std::string(name) : Concat(stem, ".lib"), folders_);
  if (path.empty()) AddDll(Concat(stem, ".dll"));
  return path;
}

bool WindowsScope::IsDefinedBefore(const NamedArchive& archive, std::string_view name) const {
  return std::ranges::any_of(std::span(dlls_).first(archive.libraries_before), [&](HMODULE dll) {
    return FindInDll(dll, std::string(name)).has_value();
  });
}

std::optional<DllSymbol> WindowsScope::FindInDlls(std::string_view name) {
  if (const size_t mark = name.rfind('!'); mark != name.npos) {
    HMODULE dll = OpenDll(name.substr(0, mark), folders_);
    if (!dll)
      Fail("an import library needs ", Printable(name.substr(0, mark)),
           ", which is not found: pass its path in libraries=");
    return FindInDll(dll, std::string(name.substr(mark + 1)));
  }
  const std::string text(name);
  for (HMODULE dll : dlls_) {
    if (const auto symbol = FindInDll(dll, text)) return symbol;
  }
  const auto symbol = FindInRuntimeDlls(text);
  return symbol ? symbol : FindInLoadedDlls(text);
}

std::optional<HostSymbol> WindowsScope::Find(Name name, bool /*used_as_thread_local*/) {
  if (IsRuntimeThreadLocal(name.text())) return HostSymbol{.is_thread_local = true};
  return FindInDlls(name.text());
}

std::string WindowsScope::SupplierOf(std::string_view name) {
  const auto symbol = FindInDlls(name);
  return symbol ? PathOf(symbol->dll) : "orclink";
}

std::shared_ptr<format::TlsBlock> WindowsScope::CreateThreadLocals(format::TlsPlan& plan,
                                                                   bool /*may_be_shared*/) {
  return ChooseThreadBlock(plan);
}

}  // namespace orclink::os::windows
