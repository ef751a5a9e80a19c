// Turns the words of `libraries` into files, as ld and the dynamic loader would.
#pragma once

#include <list>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "os/linux/process_scope.h"

namespace orclink::os {

class LibrarySearch {
 public:
  // Throws if a word cannot be honoured or names nothing.
  explicit LibrarySearch(std::span<const std::string> words);

  std::vector<const NamedLibrary*> shared;  // In the order named.
  std::vector<std::string> archives;        // Objects too.
  std::vector<size_t> shared_before_archive;
  // Those of `shared` that are not open yet, and all that they depend on and that is not open.
  std::list<NamedLibrary> unopened;

 private:
  void Add(const std::string& word, const std::string& script_folder, int depth);
  void AddByOption(std::string_view name, int depth);
  void AddFile(const std::string& word, const std::string& path, int depth);
  void ReadDependencies(const NamedLibrary& library, const std::string& path);

  std::vector<std::string> folders_;  // From -L.
  std::unordered_set<std::string> seen_;
};

}  // namespace orclink::os
