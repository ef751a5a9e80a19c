#include "os/linux/library_search.h"

#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "format/archive.h"
#include "format/elf/linker_script.h"
#include "os/linux/system.h"

namespace orclink::os {
namespace {

constexpr int kDeepestScript = 100;
// Every module gets these, and a machine with no compiler has no files by these names.
constexpr std::array<std::string_view, 9> kAlwaysLinked = {"c",      "m",   "pthread", "dl",  "rt",
                                                           "stdc++", "gcc", "gcc_s",   "util"};

std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/')); }

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

void AppendFolders(std::vector<std::string>& folders, std::string_view list,
                   std::string_view origin = "") {
  for (std::string_view folder; !list.empty();) {
    std::tie(folder, list) = Split(list, ':');
    const bool is_relative = ConsumePrefix(folder, "$ORIGIN") || ConsumePrefix(folder, "${ORIGIN}");
    folders.push_back(Concat(is_relative ? origin : "", folder));
  }
}

// LD_LIBRARY_PATH and the system's folders.
std::vector<std::string> FoldersOfDynamicLoader() {
  void* handle = LinuxSystem::Get().scope.runtimes;
  Dl_serinfo size{};
  dlinfo(handle, RTLD_DI_SERINFOSIZE, &size);
  std::vector<Dl_serinfo> buffer(size.dls_size / sizeof(size) + 1, size);
  dlinfo(handle, RTLD_DI_SERINFO, buffer.data());
  std::vector<std::string> folders;
  for (const Dl_serpath& entry : std::span(&buffer[0].dls_serpath[0], size.dls_cnt))
    folders.emplace_back(entry.dls_name);
  return folders;
}

// A search passes over a library for another CPU.
bool Suits(const std::string& path) {
  const Buffer file = MapFile(path);
  return file.owner && (!file.bytes.starts_with(ELFMAG) ||
                        format::elf::FileTypeFor(HostMachine(), file.bytes) != ET_NONE);
}

// Where dlopen will find a soname, or "".
std::string Locate(const std::string& soname, std::vector<std::string> folders = {}) {
  if (Contains(soname, "/")) return soname;
  std::ranges::move(FoldersOfDynamicLoader(), std::back_inserter(folders));
  for (const std::string& folder : folders) {
    if (const std::string path = Concat(folder, "/", soname); Suits(path)) return path;
  }
  // The strings of ldconfig's cache include each library's path.
  const Buffer cache = MapFile("/etc/ld.so.cache");
  const std::string ending = Concat("/", soname, std::string(1, '\0'));
  for (size_t at = 0; (at = cache.bytes.find(ending, at)) != cache.bytes.npos; ++at) {
    const std::string path = Slice(cache.bytes, cache.bytes.rfind('\0', at) + 1).data();
    if (Suits(path)) return path;
  }
  return "";
}

[[noreturn]] void CannotOpen(std::string_view word, std::string_view why,
                             Error::Kind kind = Error::Kind::kLink) {
  throw Error(Concat("cannot open library ", Printable(word), ": ", why), kind);
}

}  // namespace

LibrarySearch::LibrarySearch(std::span<const std::string> words) {
  // As under ld, every -L applies to every -l.
  for (const std::string& word : words) {
    if (word.empty() || word.find('\0') != word.npos)
      CannotOpen('"' + word + '"', "that is not a name");
    if (word.starts_with("-L") && word.size() > 2) folders_.push_back(word.substr(2));
  }
  for (const std::string& word : words) Add(word, "", 0);
}

void LibrarySearch::Add(const std::string& word, const std::string& script_folder, int depth) {
  if (word == "-pthread" || (word.starts_with("-L") && word.size() > 2)) return;
  if (word.starts_with("-l") && word.size() > 2)
    return AddByOption(std::string_view(word).substr(2), depth);
  if (word.starts_with('-'))
    CannotOpen(word, "of a linker's options, only -lNAME, -LDIR and -pthread can be honoured");
  // A script's names are looked for beside it, in the working folder, and then as for -l.
  if (depth > 0 && !word.starts_with('/')) {
    for (const std::string& path : {Concat(script_folder, "/", word), "./" + word}) {
      if (Exists(path)) return AddFile(path, path, depth);
    }
    return AddByOption(":" + word, depth);
  }
  // As under ld, an archive or an object is a path. A soname is never looked for in the working
  // folder.
  AddFile(word, word.ends_with(".a") || word.ends_with(".o") ? word : "", depth);
}

// -lNAME is the first folder's libNAME.so, or else its libNAME.a. -l:NAME is that very file.
void LibrarySearch::AddByOption(std::string_view name, int depth) {
  if (std::ranges::count(kAlwaysLinked, name) > 0) return;
  std::vector<std::string> names = {Concat("lib", name, ".so"), Concat("lib", name, ".a")};
  if (name.starts_with(':')) names = {std::string(name.substr(1))};
  std::vector<std::string> folders = folders_;
  if (const char* list = std::getenv("LIBRARY_PATH")) AppendFolders(folders, list);
  std::ranges::move(FoldersOfDynamicLoader(), std::back_inserter(folders));
  AppendFolders(folders, "/usr/local/lib64:/usr/local/lib");
  // GCC keeps libgomp.so and its like in a folder of its own.
  glob_t found{};
  const ScopeExit release([&] { globfree(&found); });
  glob("/usr/lib/gcc/*/*", 0, nullptr, &found);
  folders.insert(folders.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  for (const std::string& folder : folders) {
    for (const std::string& file : names) {
      if (const std::string path = Concat(folder, "/", file); Suits(path))
        return AddFile(path, path, depth);
    }
  }
  CannotOpen(Concat("-l", name),
             Concat("no folder has ", Printable(names.front()),
                    "; add -LDIR, or pass the library's path or soname"),
             Error::Kind::kNoSuchFile);
}

void LibrarySearch::AddFile(const std::string& word, const std::string& known_path, int depth) {
  ProcessScope& scope = LinuxSystem::Get().scope;
  const NamedLibrary* open = scope.FindOpenLibrary(word);
  // A short list is searched faster than a set is built.
  if (open && shared.size() < 8 ? std::ranges::count(shared, open) > 0 : !seen_.insert(word).second)
    return;
  if (open) return shared.push_back(open);
  const std::string path = known_path.empty() ? Locate(word) : known_path;
  Buffer file = MapFile(path);
  if (format::elf::FileTypeFor(HostMachine(), file.bytes) == ET_DYN) {
    shared.push_back(&unopened.emplace_back(
        NamedLibrary{word, format::elf::SharedObject(file.bytes), nullptr, file}));
    return ReadDependencies(unopened.back(), path);
  }
  if (format::Archive::HasMagic(file.bytes) ||
      format::elf::FileTypeFor(HostMachine(), file.bytes) == ET_REL) {
    shared_before_archive.push_back(shared.size());
    return archives.push_back(path);
  }
  if (file.owner && !file.bytes.starts_with(ELFMAG)) {
    if (depth == kDeepestScript) CannotOpen(word, "linker scripts name each other too deeply");
    const auto inputs = format::elf::ReadLinkerScript(file.bytes);
    if (!inputs)
      CannotOpen(
          word, "it is not a shared library, an archive, or a linker script that only lists files");
    for (const std::string& input : *inputs) {
      // The C library's own parts are there already.
      if (!input.ends_with("_nonshared.a")) Add(input, FolderOf(path), depth + 1);
    }
    return;
  }
  // The dynamic loader may know better, and can say what is wrong.
  std::string reason;
  if (OpenLibrary(word, RTLD_NOW, &reason)) return shared.push_back(scope.FindOpenLibrary(word));
  CannotOpen(word, reason,
             Contains(word, "/") && !Exists(word) ? Error::Kind::kNoSuchFile : Error::Kind::kLink);
}

void LibrarySearch::ReadDependencies(const NamedLibrary& library, const std::string& path) {
  std::vector<std::string> folders;
  for (const int tag : {DT_RPATH, DT_RUNPATH}) {
    for (const std::string_view list : library.tables.Strings(tag))
      AppendFolders(folders, list, FolderOf(path));
  }
  for (const std::string_view needed : library.tables.Strings(DT_NEEDED)) {
    const std::string soname(needed);
    if (!seen_.insert("needed " + soname).second ||
        LinuxSystem::Get().scope.FindOpenLibrary(soname))
      continue;
    const std::string found = Locate(soname, folders);
    const Buffer file = MapFile(found);
    if (!file.owner) continue;  // dlopen will report it.
    ReadDependencies(unopened.emplace_back(NamedLibrary{
                         soname, format::elf::SharedObject(file.bytes), nullptr, file}),
                     found);
  }
}

}  // namespace orclink::os
