#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/object_cache.h"
#include "compiler/options.h"
#include "compiler/summary.h"

namespace orclink_llvm {

struct IrText;
struct ParsedIr;

enum class Format : uint8_t { kObject, kAssembly, kText, kBitcode };

// One piece of IR and all that is made from it: the compiler's face to the rest of the library.
// Bad input throws std::invalid_argument, and a failed compile std::runtime_error, after which the
// program is as it was. Not thread-safe.
class Program {
 public:
  // Reads and verifies `ir`, text or bitcode. Errors call it `name`.
  Program(std::string ir, std::string name, Options options);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  [[nodiscard]] const std::string& name() const { return name_; }

  const Summary& Describe();

  // The object for this process, compiled once. Refuses IR that this host cannot run.
  const std::string& RunnableObject();

  // The IR as it was given, or its code. That code may be for a CPU better than the host's.
  std::string Render(Format format);

 private:
  enum class Cpus : uint8_t { kHostOnly, kAny };

  // Puts "cannot <verb> <name>" before the message of a std::runtime_error from `work`.
  void Explain(const char* verb, const std::function<void()>& work) const;
  // Calls `work` with enough stack, under guard, with the parsed IR, which it may take to change.
  void WithIr(const std::function<void(std::unique_ptr<ParsedIr>&)>& work);
  void Prepare(ParsedIr& ir, Cpus cpus) const;
  std::string CompileWhole(Format format, Cpus cpus);
  std::string CompileObject(Cpus cpus);

  std::string name_;
  Options options_;
  std::string bitcode_;  // Until it is turned into text.
  std::unique_ptr<IrText> text_;
  std::optional<ObjectCache> cache_;
  std::string cache_key_;
  std::unique_ptr<ParsedIr> parsed_;  // Compiling uses it up; it is then read again on demand.
  std::optional<Summary> summary_;
  std::optional<std::string> object_;
};

// Replaces what is not UTF-8, which a caller's strings could not hold.
std::string ToValidUtf8(std::string_view text);

}  // namespace orclink_llvm
