#include "compiler/input/text.h"

#include <llvm-c/IRReader.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "compiler/input/old_syntax.h"
#include "compiler/input/verify.h"
#include "compiler/layer.h"
#include "compiler/target/triple.h"
#include "support/text.h"

namespace orclink_llvm {
namespace {

using layer::Position;

constexpr size_t kLongestQuote = 2000;
// The parser recurses at each bracket, and a stack overflow cannot be caught.
constexpr size_t kDeepestNesting = 1000;

struct IrText {
  const std::string& text;
  const std::string& name;
};

std::string Place(const IrText& ir, Position at) {
  return Concat(ir.name, ":", std::to_string(at.line), ":", std::to_string(at.column));
}

void LimitNesting(const IrText& ir) {
  // Most characters mean nothing here, and a table passes over them faster than the switch.
  static constexpr auto kMatters = [] {
    std::array<bool, 256> table{};
    for (const unsigned char c : std::string_view("\";/()[]{}<>")) table[c] = true;
    return table;
  }();
  const std::string_view text = ir.text;
  size_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!kMatters[static_cast<unsigned char>(text[at])]) continue;
    switch (text[at]) {
      case '"':
        at = std::min(text.find('"', at + 1), text.size());
        break;
      case ';':
        while (at < text.size() && text[at] != '\r' && text[at] != '\n') ++at;
        break;
      case '/':
        if (text.substr(at).starts_with("/*")) at = std::min(text.find("*/", at + 2), text.size());
        break;
      case ')':
      case ']':
      case '}':
      case '>':
        depth -= depth > 0;
        break;
      case '(':
      case '[':
      case '{':
      case '<': {
        if (++depth <= kDeepestNesting) break;
        const size_t line = std::ranges::count(text.substr(0, at), '\n') + 1;
        throw std::invalid_argument(Concat(Place(ir, {line, at - text.rfind('\n', at)}),
                                           ": brackets are nested more than ",
                                           std::to_string(kDeepestNesting), " deep"));
      }
      default:
        break;
    }
  }
}

struct SyntaxError {
  Position at;
  std::string reason;
  std::string line;
};

// One run of LLVM's parser.
class Reading {
 public:
  // The parser takes the alignments that the text leaves out from the data layout. So native IR
  // that states no layout is read with the host's in front. `text` must outlive this.
  explicit Reading(const std::string& text) : text_(&text) {
    constexpr std::string_view kLayout = "target datalayout = \"";
    const size_t stated = text.find(kLayout);
    if (stated != text.npos && text[stated + kLayout.size()] != '"') {
      Run();
      return;
    }
    const std::string first_line = Concat(kLayout, HostDataLayout(), "\"\n");
    with_layout_ = first_line + text;
    if (const size_t size = kLayout.size() + 1; stated != text.npos) {
      with_layout_.replace(first_line.size() + stated, size, size, ' ');
    }
    Run();
    if (!ir || IsNative(LLVMGetTarget(ir->module))) return;
    with_layout_.clear();
    Run();
  }

  [[nodiscard]] std::optional<Position> LocateFault() const {
    const auto at = layer::LocateFault(input());
    return at ? std::optional(InUsersText(*at)) : std::nullopt;
  }

  // LLVM's message starts with "MODULE:LINE:COLUMN: error: ".
  [[nodiscard]] SyntaxError Error() const {
    std::string_view rest = message_;
    Position at;
    ConsumePrefix(rest, kModuleId);
    for (size_t* number : {&at.line, &at.column}) {
      if (!ConsumePrefix(rest, ":")) break;
      rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), *number).ptr -
                         rest.data());
    }
    ConsumePrefix(rest, ": ");
    ConsumePrefix(rest, "error: ");
    const auto lines = Split(input(), '\n');
    const bool has_line = at.line > 0 && at.line <= lines.size();
    return {InUsersText(at), std::string(rest.substr(0, rest.find('\n'))),
            std::string(has_line ? lines[at.line - 1] : "")};
  }

  std::unique_ptr<ParsedIr> ir;  // Null after a syntax error.

 private:
  [[nodiscard]] const std::string& input() const {
    return with_layout_.empty() ? *text_ : with_layout_;
  }

  [[nodiscard]] Position InUsersText(Position at) const {
    at.line -= !with_layout_.empty() && at.line > 0;
    return at;
  }

  void Run() {
    LeaveVerifyingToCaller();
    ir = std::make_unique<ParsedIr>();
    char* message = nullptr;
    if (LLVMParseIRInContext2(ir->context, InputBuffer(input()).buffer, &ir->module, &message)) {
      message_ = Take(message);
      ir.reset();
    }
  }

  const std::string* text_;
  std::string with_layout_;
  std::string message_;
};

std::string DescribeSyntaxError(const SyntaxError& error, const IrText& ir) {
  std::string message = Place(ir, error.at) + ": " + error.reason;
  const std::string_view line = error.line, text = ir.text;
  // A line that UpgradeSyntax has rewritten is not the user's.
  if (line.size() <= kLongestQuote && !Contains(line, '\0') && error.at.column > 0 &&
      Contains(text, line)) {
    message += Concat("\n", line, "\n", std::string(error.at.column - 1, ' '), "^");
  }
  if (!Contains(text, '\n') && (text.ends_with(".ll") || text.ends_with(".bc"))) {
    message += "\nA string is IR text. To read a file, pass a pathlib.Path.";
  }
  // Such as a no-break space or a colour code, from text that was pasted.
  const auto is_foreign = [](char c) { return (c < ' ' || c > '~') && !Contains(kSpaces, c); };
  const std::string_view code = line.substr(0, line.find_first_of("\";"));
  if (const auto found = std::ranges::find_if(code, is_foreign); found != code.end()) {
    std::string byte = ToHex({&*found, 1});
    for (char& digit : byte) digit = static_cast<char>(digit >= 'a' ? digit - 'a' + 'A' : digit);
    return message + "\nThis line has the byte 0x" + byte +
           ". Outside of quotes and comments, IR is printable ASCII.";
  }
  return message + AdviceOnVersion(text);
}

// Returns nothing unless `bytes` are sound UTF-16 with a byte-order mark. The mark stays.
std::optional<std::string> FromUtf16(std::string_view bytes) try {
  const size_t low = bytes.starts_with("\xfe\xff") ? 1 : 0;
  if ((low == 0 && !bytes.starts_with("\xff\xfe")) || bytes.size() % 2 != 0) return std::nullopt;
  std::u16string units;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    const auto byte = [&](size_t offset) { return static_cast<unsigned char>(bytes[at + offset]); };
    units += static_cast<char16_t>(byte(low) | byte(1 - low) << 8);
  }
  // The standard library's only conversion that is not deprecated.
  const std::u8string text = std::filesystem::path(units).u8string();
  return std::string(text.begin(), text.end());
} catch (const std::runtime_error&) {
  return std::nullopt;
}

}  // namespace

std::string NormalizeText(std::string text) {
  if (auto converted = FromUtf16(text)) text = std::move(*converted);
  std::string_view rest = text;
  if (!ConsumePrefix(rest, "\xEF\xBB\xBF") && !Contains(rest, '\r')) return text;
  std::string normal;
  normal.reserve(rest.size());
  for (size_t end = rest.find('\r'); end != rest.npos; end = rest.find('\r')) {
    normal += rest.substr(0, rest.substr(end).starts_with("\r\n") ? end : end + 1);
    rest.remove_prefix(end + 1);
  }
  normal += rest;
  return normal;
}

std::unique_ptr<ParsedIr> ParseText(const std::string& text, const std::string& name) {
  const IrText ir{.text = text, .name = name};
  LimitNesting(ir);
  Reading reading(text);
  const std::optional<std::string> upgraded = reading.ir ? std::nullopt : UpgradeSyntax(text);
  if (upgraded) reading = Reading(*upgraded);
  if (!reading.ir) throw std::invalid_argument(DescribeSyntaxError(reading.Error(), ir));
  if (!reading.ir->errors.empty()) throw std::invalid_argument(name + ": " + reading.ir->errors);

  layer::UpgradeParsedText(reading.ir->module);
  if (const auto report = Verify(reading.ir->module)) {
    const auto at = reading.LocateFault();
    throw std::invalid_argument(Concat(at ? Place(ir, *at) : name,
                                       ": the verifier rejects this IR: ", *report,
                                       AdviceOnVersion(text)));
  }
  return std::move(reading.ir);
}

}  // namespace orclink_llvm
