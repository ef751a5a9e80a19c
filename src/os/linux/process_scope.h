// The symbols that every module may use, and the libraries that modules have named. Libraries never
// close, and the global scope only grows at its end, so what was found once stays right.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "os/linux/dynamic_loader.h"
#include "os/os.h"
#include "support/concurrent_index.h"

namespace orclink::os {

// A library that is open, or the file of one that is about to be.
struct NamedLibrary {
  std::string word;  // What it is opened by.
  format::elf::SharedObject tables;
  void* handle = nullptr;
  Buffer file;
  Name name;  // The word again, as the key of an open one.
};

class ProcessScope : NoCopy {
 public:
  ProcessScope();

  // With a version, it also takes a definition that has none, as the dynamic loader does.
  std::optional<HostSymbol> FindGlobal(Name name, std::string_view version);
  std::optional<uint64_t> FindInRuntimes(Name name);
  std::optional<uint64_t> FindArithmeticHelper(std::string_view name) const;
  static std::string FindDefiningLibrary(std::string_view name);
  static HostSymbol Classify(uint64_t address);

  // Null unless it is open, by us or by anyone. It then stays open.
  const NamedLibrary* FindOpenLibrary(const std::string& word);

  std::string own_path;
  void* global = nullptr;
  // This library, whose dependencies are just what `g++ -shared -ltvm_ffi` would link.
  void* runtimes = nullptr;

 private:
  struct Hit {
    std::string text;
    uint64_t address = 0;
    Name name;
  };

  void Remember(ConcurrentIndex<Hit>& hits, Name name, uint64_t address);

  void* libgcc_ = nullptr;
  ConcurrentIndex<Hit> global_hits_;
  ConcurrentIndex<Hit> runtime_hits_;
  ConcurrentIndex<NamedLibrary> libraries_;
};

}  // namespace orclink::os
