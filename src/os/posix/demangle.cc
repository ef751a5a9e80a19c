// A mangled name refers back to its own parts, so 300 bytes can stand for terabytes. Such a name is
// shown as it is.
#include <llvm/Demangle/Demangle.h>
#include <llvm/Demangle/ItaniumDemangle.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "support/text.h"

namespace orclink {
namespace {

using llvm::itanium_demangle::Node;
using llvm::itanium_demangle::OutputBuffer;

constexpr size_t kLongestName = 4096;  // The parser recurses once for each byte at worst.
constexpr size_t kMostGrowth = 64;
constexpr int kMostRustBackReferences = 24;

struct BoundedOutput : OutputBuffer {
  void printLeft(const Node& node) override {
    if (TakeStep()) OutputBuffer::printLeft(node);
  }
  void printRight(const Node& node) override {
    if (TakeStep()) OutputBuffer::printRight(node);
  }
  bool TakeStep() { return is_whole = is_whole && ++steps < limit && getCurrentPosition() < limit; }

  size_t limit = 0;
  size_t steps = 0;
  bool is_whole = true;
};

}  // namespace

std::string Demangled(std::string_view symbol) {
  std::unique_ptr<char, void (*)(void*)> text(nullptr, std::free);
  if (symbol.size() > kLongestName) return Printable(symbol);
  if (symbol.starts_with("_Z")) {
    const std::string terminated(symbol);
    llvm::ItaniumPartialDemangler parser;
    BoundedOutput output;
    output.limit = kMostGrowth * symbol.size();
    if (!parser.partialDemangle(terminated.c_str()))
      text.reset(parser.finishDemangle(static_cast<OutputBuffer*>(&output)));
    if (!output.is_whole) text.reset();
  } else if (symbol.starts_with("_R") &&
             std::ranges::count(symbol, 'B') <= kMostRustBackReferences) {
    text.reset(llvm::rustDemangle(symbol));
  }
  return Printable(text ? text.get() : symbol);
}

}  // namespace orclink
