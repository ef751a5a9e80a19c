#include "os/linux/library_search.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <unordered_set>
#include <utility>

#include "format/archive.h"
#include "format/elf/linker_script.h"
#include "os/files.h"
#include "os/linux/cpu/host.h"
#include "os/linux/process_scope.h"
#include "os/posix/posix.h"

namespace orclink::os {
namespace {

using format::elf::SharedObject;

constexpr int kDeepestScript = 100;
constexpr uint64_t kLargestScript = 16 * kMiB;
// Every module gets these libraries, and a machine with no compiler has no files by these names.
constexpr std::array<std::string_view, 9> kAlwaysLinked = {"c",      "m",   "pthread", "dl",  "rt",
                                                           "stdc++", "gcc", "gcc_s",   "util"};

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// The system's folder or a sysroot's, whose libutil.so is a part of some C library.
bool HoldsCLibrary(const std::string& folder) {
  return Exists(folder + "/libc.so") || Exists(folder + "/libc.so.6");
}

// Zeros if there is no such file.
FileVersion VersionOf(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? FileVersion(status) : FileVersion();
}

// The size's high bytes are NULs, so the key cannot collide with a word of `libraries`.
std::string_view KeyOf(const FileVersion& version) { return BytesOf(std::span(&version, 1)); }

std::string_view FileNameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string SonameOf(const SharedObject& tables) {
  const std::vector<std::string_view> sonames = tables.Strings(DT_SONAME);
  return std::string(sonames.empty() ? "" : sonames.front());
}

class LibrarySearch {
 public:
  explicit LibrarySearch(const LibraryWords& words) : folders_(words.folders) {
    found.shared.reserve(words.libraries.size());
    for (const LibraryWord& word : words.libraries) {
      words_before_ = word.words_before;
      AddWord(word, "");
    }
    // The list grows as it is walked.
    for (const NamedLibrary& library : found.unopened) AddDependencies(library);
  }

  FoundLibraries found;

 private:
  // How a word led to a file.
  enum class Route : uint8_t { kPath, kOption, kSoname };

  // `script` is the path of the linker script that has the word, if one does.
  void AddWord(const LibraryWord& given, const std::string& script) {
    if (given.kind != LibraryWord::Kind::kFile) return AddByOption(given);
    const std::string& word = given.text;
    // A script's names are looked for beside it, in the working folder, and then as for -l.
    if (!script.empty() && !word.starts_with('/')) {
      const std::string path = FindInFolders({FolderOf(script), "."}, word);
      return path.empty() ? AddByOption({LibraryWord::Kind::kFileName, word})
                          : AddFile(path, Route::kOption);
    }
    // Another module passes on its libraries by their own words.
    const NamedLibrary* open =
        IsSpelledWithInode(word) ? scope_.FindRememberedLibrary(word) : nullptr;
    if (open) return AddOpen(*open);
    // As under ld, an archive or an object is a path. A soname is never looked for in the working
    // folder.
    if (Contains(word, "/") || word.ends_with(".a") || word.ends_with(".o"))
      return AddFile(word, Route::kPath);
    if (AddBySoname(word, /*first=*/{})) return;
    const std::string path = FindInFolders(folders_, word);
    path.empty() ? AddByDlopen(word) : AddFile(path, Route::kSoname);
  }

  // -lNAME is the first folder's libNAME.so, or else its libNAME.a. -l:NAME is that very file.
  void AddByOption(const LibraryWord& option) {
    const std::string& name = option.text;
    const bool is_exact = option.kind == LibraryWord::Kind::kFileName;
    std::vector<std::string> names = {name};
    if (!is_exact) names = {Concat("lib", name, ".so"), Concat("lib", name, ".a")};
    Folders folders = folders_;
    std::ranges::move(FoldersInVariable("LIBRARY_PATH"), std::back_inserter(folders));
    const bool is_always_linked = !is_exact && std::ranges::count(kAlwaysLinked, name) > 0;
    if (is_always_linked) std::erase_if(folders, HoldsCLibrary);
    std::string path = FindInFolders(folders, names);
    if (path.empty() && is_always_linked) return;
    if (path.empty()) path = FindInFolders(FoldersOfLinker(), names);
    if (!path.empty()) return AddFile(path, Route::kOption);
    CannotOpen(Concat(is_exact ? "-l:" : "-l", name),
               Concat("no folder has ", Printable(names.front()),
                      "; add -LDIR, or pass the library's path or soname"),
               Error::Kind::kNoSuchFile);
  }

  // Looks among the open libraries, in the folders `first`, and where the dynamic loader looks.
  bool AddBySoname(const std::string& soname, const Folders& first) {
    if (const NamedLibrary* open = scope_.FindOpenLibrary(soname)) return AddOpen(*open), true;
    if (const std::string path = FindInFolders(first, soname); !path.empty())
      return AddFile(path, Route::kSoname), true;
    const std::string path = FindAsDynamicLoader(soname);
    if (!path.empty()) AddFile(path, Route::kSoname, /*opened_by=*/soname);
    return !path.empty();
  }

  void AddFile(const std::string& path, Route route, const std::string& opened_by = "") {
    const FileVersion version = VersionOf(path);
    if (const NamedLibrary* open = scope_.FindRememberedLibrary(KeyOf(version))) {
      if (FileNameOf(path) != open->word) shared_paths_.push_back(path);
      return AddOpen(*open);
    }
    const Buffer file = ProbeFile(path);
    const uint16_t type = format::elf::FileTypeFor(HostMachine(), file.bytes);
    if (type == ET_DYN) return AddShared(path, version, route, opened_by);
    if (!file.owner || (type != ET_REL && file.bytes.starts_with(ELFMAG))) return AddByDlopen(path);
    if (!seen_.emplace(KeyOf(version)).second) return;
    if (type == ET_REL || format::Archive::HasMagic(file.bytes))
      return found.archives.push_back({AbsolutePath(path), words_before_, found.shared.size()});
    AddScript(path, file);
  }

  void AddScript(const std::string& path, Buffer file) {
    if (++script_depth_ > kDeepestScript)
      CannotOpen(path, "linker scripts name each other too deeply");
    file = file.size() > kLargestScript ? Buffer() : file.Part(0, file.size());
    auto inputs = file.owner ? format::elf::ReadLinkerScript(file.bytes) : std::nullopt;
    if (!inputs)
      CannotOpen(
          path, "it is not a shared library, an archive, or a linker script that only lists files");
    const LibraryWords words(*std::move(inputs));
    for (const LibraryWord& input : words.libraries) {
      // glibc's libc_nonshared.a and the like are skipped, since orclink supplies their functions.
      if (!input.text.ends_with("_nonshared.a")) AddWord(input, path);
    }
    --script_depth_;
  }

  void AddShared(const std::string& path, const FileVersion& version, Route route,
                 const std::string& opened_by) {
    shared_paths_.push_back(path);
    const Buffer file = MapFile(path);
    const SharedObject tables(file.bytes);
    const std::string soname = SonameOf(tables);
    const std::string absolute = AbsolutePath(path);
    const std::string path_of_inode = SpellInode(absolute, version.inode);
    const std::string& word = soname.empty() ? path_of_inode : soname;
    if (const NamedLibrary* open = scope_.FindOpenLibrary(word)) {
      scope_.RememberLibrary(KeyOf(version), *open);
      return AddOpen(*open);
    }
    if (soname.empty() && route == Route::kOption && AddByFileName(path, version)) return;
    if (!soname.empty() && route != Route::kSoname) {
      // The file's own folder and those of -L stand for a run path. If no folder has the soname,
      // as in a build tree, the file itself serves.
      Folders folders = route == Route::kOption ? FoldersInVariable("LD_LIBRARY_PATH") : Folders();
      folders.push_back(FolderOf(path));
      folders.insert(folders.end(), folders_.begin(), folders_.end());
      if (AddBySoname(soname, folders)) return;
    }
    if (!seen_.emplace(soname.empty() ? KeyOf(version) : soname).second) return;
    // dlopen takes an open library whose path has the same text, though that was another file.
    const bool path_is_taken = OpenLibrary(absolute, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
    found.unopened.push_back(
        {.word = word,
         .tables = tables,
         .file = file,
         .opened_by = !opened_by.empty() ? opened_by : (path_is_taken ? path_of_inode : absolute),
         .path = absolute});
    found.shared.push_back(&found.unopened.back());
  }

  // For -l, ld records the name of a file that has no soname. An open library with that soname, or
  // a file of that name in LD_LIBRARY_PATH, then serves in the file's place.
  bool AddByFileName(const std::string& path, const FileVersion& version) {
    const std::string name(FileNameOf(path));
    if (const NamedLibrary* open = scope_.FindOpenLibrary(name);
        open && SonameOf(open->tables) == name)
      return AddOpen(*open), true;
    const std::string other = FindInFolders(FoldersInVariable("LD_LIBRARY_PATH"), name);
    if (other.empty() || VersionOf(other) == version) return false;
    return AddFile(other, Route::kSoname), true;
  }

  void AddOpen(const NamedLibrary& library) {
    if (std::ranges::count(found.shared, library.handle, &NamedLibrary::handle) == 0)
      found.shared.push_back(&library);
  }

  // The last resort. dlopen may still succeed, as for a file that was deleted once it was open, and
  // otherwise it says what is wrong.
  void AddByDlopen(const std::string& word) {
    const bool is_path = Contains(word, "/");
    const std::string name = is_path ? AbsolutePath(word) : word;
    std::string reason;
    if (void* handle = OpenLibrary(name, RTLD_NOW, &reason))
      return AddOpen(scope_.RememberHandle(name, handle));
    CannotOpen(word, reason,
               is_path && !Exists(word) ? Error::Kind::kNoSuchFile : Error::Kind::kLink);
  }

  // A named library serves if it has the needed name. Then comes the dynamic loader's own search,
  // and last the folders of -L.
  void AddDependencies(const NamedLibrary& library) {
    Folders run_path;
    for (const int tag : {DT_RPATH, DT_RUNPATH}) {
      for (const std::string_view list : library.tables.Strings(tag))
        std::ranges::move(SplitFolders(list, FolderOf(library.path)), std::back_inserter(run_path));
    }
    for (const std::string_view needed : library.tables.Strings(DT_NEEDED)) {
      const std::string name(needed);
      if (!seen_.insert(name).second) continue;
      if (Contains(name, "/") ? OpenLibrary(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr
                              : scope_.FindOpenLibrary(name) != nullptr)
        continue;
      const auto named = std::ranges::find_if(
          shared_paths_, [&](const std::string& path) { return path.ends_with("/" + name); });
      if (named != shared_paths_.end()) {
        AddStray(name, *named);
        continue;
      }
      std::string path = FindInFolders(run_path, name);
      if (path.empty()) path = FindAsDynamicLoader(name);
      if (path.empty()) {
        path = FindInFolders(folders_, name);
        if (!path.empty()) AddStray(name, path);
      }
      const Buffer file = MapFile(path);
      if (!file.owner) continue;  // dlopen will report it.
      found.unopened.push_back({.word = name,
                                .tables = SharedObject(file.bytes),
                                .file = file,
                                .opened_by = name,
                                .path = AbsolutePath(path)});
    }
  }

  void AddStray(const std::string& name, const std::string& path) {
    found.stray_dependencies.push_back(name);
    found.stray_folders.push_back(FolderOf(AbsolutePath(path)));
  }

  ProcessScope& scope_ = ProcessScope::Get();
  const Folders& folders_;  // From -L.
  size_t words_before_ = 0;
  int script_depth_ = 0;
  // As the words led to them, for a dependency that no open library answers to.
  std::vector<std::string> shared_paths_;
  std::unordered_set<std::string> seen_;  // Sonames, and the keys of files that have none.
};

}  // namespace

FoundLibraries FindLibraries(const LibraryWords& words) {
  if (words.libraries.empty()) return {};
  return std::move(LibrarySearch(words).found);
}

}  // namespace orclink::os
