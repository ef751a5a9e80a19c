// The host's symbols, in the order in which a dylib linked with `-undefined dynamic_lookup` gets
// them: from the libraries that it names, then from the runtimes, and last from the global scope.
#include "os/darwin/host_scope.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "os/darwin/host.h"
#include "os/darwin/thread_locals.h"
#include "os/host_scope.h"
#include "os/posix/posix.h"
#include "os/threads.h"

namespace orclink::os {
namespace {

// Every module gets these libraries without naming them.
constexpr auto kAlwaysLinked =
    std::to_array<std::string_view>({"System", "c", "m", "pthread", "dl", "c++"});

struct LibrarySymbol {
  HostSymbol symbol;
  std::string library;  // Its path, or "" if the address lies in none.
};

struct SymbolSearch {
  void* runtimes = nullptr;
  // What each handle gave, under the lock. dladdr takes time in proportion to a library's symbols.
  std::unordered_map<void*, std::unordered_map<std::string, LibrarySymbol>> found;
};
constinit SymbolSearch* symbol_search = nullptr;

// What dlsym finds through `handle`, or null. The library that has the symbol then stays open, and
// the global scope only grows at its end, so an answer stays right.
const LibrarySymbol* LookUp(void* handle, std::string_view name) {
  std::string key(name);
  {
    const auto lock = Lock();
    const auto& known = symbol_search->found[handle];
    if (const auto hit = known.find(key); hit != known.end()) return &hit->second;
  }
  LibrarySymbol found;
  {
    const ForkDelay delay;
    const ScopeExit clear_error([] { dlerror(); });  // The program may be about to read it.
    void* address = dlsym(handle, key.c_str());
    if (!address) return nullptr;
    found.symbol.address = AsAddress(address);
    if (Dl_info file{}; dladdr(address, &file)) {
      found.library = file.dli_fname;
      found.symbol.is_thread_local =
          host::IsThreadLocalDescriptor(file.dli_fbase, AsAddress(address));
      if (handle == RTLD_DEFAULT) dlopen(file.dli_fname, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
    }
  }
  const auto lock = Lock();
  return &symbol_search->found[handle].try_emplace(std::move(key), std::move(found)).first->second;
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// -lNAME is the first folder's libNAME.dylib, or else its libNAME.a. The system's own libraries
// are not files, so a name that no folder has is left to dlopen.
std::string FileFor(const LibraryWord& word, std::span<const std::string> folders) {
  if (word.kind == LibraryWord::Kind::kFile) return word.text;
  std::vector<std::string> names = {word.text};
  if (word.kind == LibraryWord::Kind::kName) {
    const std::string stem = "lib" + word.text;
    names = {stem + ".dylib", stem + ".so", stem + ".a"};
  }
  for (const std::string& folder : folders) {
    for (const std::string& name : names) {
      if (std::string path = Concat(folder, "/", name); Exists(path)) return path;
    }
  }
  return names.front();
}

class DlopenScope final : public HostScope {
 public:
  explicit DlopenScope(const LibraryWords& words) {
    for (const LibraryWord& word : words.libraries) {
      if (word.kind != LibraryWord::Kind::kName ||
          std::ranges::count(kAlwaysLinked, word.text) == 0)
        Add(word, FileFor(word, words.folders));
    }
    handles_.insert(handles_.end(), {symbol_search->runtimes, RTLD_DEFAULT});
  }

  std::vector<std::string> ListLibraries() const override { return files_; }

  std::optional<HostSymbol> Find(Name name, bool /*used_as_thread_local*/) override {
    const LibrarySymbol* found = Search(name.text());
    return found ? std::optional(found->symbol) : std::nullopt;
  }

  // Only a mangled name is sure to mean the same variable, since dlsym gives no type or size.
  std::optional<HostSymbol> FindSingleton(Name name, uint64_t /*size*/,
                                          bool is_thread_local) override {
    return name.text().starts_with("_Z") ? Find(name, is_thread_local) : std::nullopt;
  }

  bool IsDefinedBefore(const NamedArchive& archive, std::string_view name) const override {
    return std::ranges::any_of(std::span(handles_).first(archive.libraries_before),
                               [&](void* handle) { return LookUp(handle, name); });
  }

  std::string SupplierOf(std::string_view name) override {
    const LibrarySymbol* found = Search(name);
    return found ? found->library : "";
  }

  std::shared_ptr<format::TlsBlock> CreateThreadLocals(format::TlsPlan& plan,
                                                       bool /*may_be_shared*/) override {
    return CreateDescriptors(plan, *this);
  }

 private:
  void Add(const LibraryWord& word, const std::string& file) {
    if (file.ends_with(".a") || file.ends_with(".o")) {
      if (!Exists(file)) CannotOpen(file, "no such file", Error::Kind::kNoSuchFile);
      return archives.push_back({file, word.words_before, handles_.size()});
    }
    const ForkDelay delay;
    // RTLD_NOW makes a symbol that the library lacks an error here, and not an abort later.
    void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
      const bool names_a_file = word.kind != LibraryWord::Kind::kFile || Contains(file, "/");
      CannotOpen(file, dlerror(),
                 names_a_file && !Exists(file) ? Error::Kind::kNoSuchFile : Error::Kind::kLink);
    }
    handles_.push_back(handle);
    files_.push_back(file);
  }

  const LibrarySymbol* Search(std::string_view name) const {
    for (void* handle : handles_) {
      if (const LibrarySymbol* found = LookUp(handle, name)) return found;
    }
    return nullptr;
  }

  std::vector<void*> handles_;
  std::vector<std::string> files_;
};

}  // namespace

void StartSymbolSearch(void* runtimes) { symbol_search = new SymbolSearch{runtimes}; }

std::unique_ptr<HostScope> NameLibraries(const LibraryWords& words) {
  return std::make_unique<DlopenScope>(words);
}

std::optional<uint64_t> FindInRuntimes(Name name) {
  const LibrarySymbol* found = LookUp(symbol_search->runtimes, name.text());
  return found ? std::optional(found->symbol.address) : std::nullopt;
}

}  // namespace orclink::os
