#include "os/library_words.h"

#include <utility>

namespace orclink::os {

LibraryWords::LibraryWords(std::vector<std::string> words) {
  using enum LibraryWord::Kind;
  libraries.reserve(words.size());
  for (size_t index = 0; index < words.size(); ++index) {
    std::string& word = words[index];
    if (word.empty() || word.find('\0') != word.npos)
      CannotOpen('"' + word + '"', "that is not a name");
    if (!word.starts_with('-')) {
      libraries.push_back({kFile, std::move(word), index});
    } else if (word.starts_with("-l:") && word.size() > 3) {
      libraries.push_back({kFileName, word.substr(3), index});
    } else if (word.starts_with("-l") && word.size() > 2) {
      libraries.push_back({kName, word.substr(2), index});
    } else if (word.starts_with("-L") && word.size() > 2) {
      folders.push_back(word.substr(2));
    } else if (word != "-pthread") {
      CannotOpen(word, "of a linker's options, only -lNAME, -LDIR and -pthread can be honoured");
    }
  }
}

void CannotOpen(std::string_view library, std::string_view why, Error::Kind kind) {
  throw Error(Concat("cannot open library ", Printable(library), ": ", why), kind);
}

}  // namespace orclink::os
