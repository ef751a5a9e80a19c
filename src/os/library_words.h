// The entries ("words") of `libraries`, which are spelled as on ld's command line on every system.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace orclink::os {

struct LibraryWord {
  enum class Kind : uint8_t {
    kFile,      // A path, or a name for the system's dynamic loader.
    kName,      // -lNAME
    kFileName,  // -l:NAME
  };

  Kind kind = Kind::kFile;
  std::string text;         // Without the option.
  size_t words_before = 0;  // Counts words of every kind, -L included.
};

struct LibraryWords {
  // Throws for a word that cannot be honoured.
  explicit LibraryWords(std::vector<std::string> words);

  std::vector<LibraryWord> libraries;
  std::vector<std::string> folders;  // As under ld, every -L applies to every -l.
};

[[noreturn]] void CannotOpen(std::string_view library, std::string_view why,
                             Error::Kind kind = Error::Kind::kLink);

}  // namespace orclink::os
