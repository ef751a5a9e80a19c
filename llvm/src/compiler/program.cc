#include "compiler/program.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Support/JSON.h>

#include <stdexcept>

#include "compiler/codegen.h"
#include "compiler/guard.h"
#include "compiler/input/bitcode.h"
#include "compiler/input/parse.h"
#include "compiler/split/compile_parts.h"
#include "compiler/target.h"
#include "compiler/threads.h"

namespace orclink_llvm {

Program::Program(std::string ir, std::string name, Options options)
    : name_(std::move(name)), options_(std::move(options)) {
  if (IsBitcode(ir)) {
    bitcode_ = std::move(ir);
  } else {
    text_ = std::make_unique<IrText>(IrText{.text = NormalizeText(std::move(ir)), .name = name_});
  }
  RunGuarded([&] {
    CheckOptions(options_);
    if (options_.cache_dir) cache_.emplace(*options_.cache_dir, options_);
  });
  if (cache_) {
    cache_key_ = cache_->Key(ObjectCache::Input::kModule, text_ ? text_->text : bitcode_);
    object_ = cache_->Read(cache_key_);
  }
  // A hit proves that the IR is sound, and parsing would cost more than all the rest of a warm
  // load.
  if (!object_) Describe();
}

Program::~Program() = default;

void Program::Explain(const char* verb, const std::function<void()>& work) const {
  try {
    work();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("cannot ") + verb + " " + name_ + ": " + error.what());
  }
}

void Program::WithIr(const std::function<void(std::unique_ptr<ParsedIr>&)>& work) {
  if (!text_) {
    text_ = std::make_unique<IrText>(
        IrText{.text = BitcodeToText(bitcode_, name_), .name = name_, .from_bitcode = true});
    bitcode_ = std::string();
  }
  RunWithEnoughStack(StackForRecursion(text_->text), [&] {
    RunGuarded([&] {
      // Owned by this frame meanwhile, so that a module that LLVM gave up on is never used again.
      std::unique_ptr<ParsedIr> parsed = parsed_ ? std::move(parsed_) : ParseIr(*text_);
      work(parsed);
      if (parsed) parsed->errors.clear();
      parsed_ = std::move(parsed);
    });
  });
}

const Summary& Program::Describe() {
  if (summary_) return *summary_;
  Explain("read",
          [&] { WithIr([&](const auto& parsed) { summary_ = Summarize(*parsed->module); }); });
  return *summary_;
}

void Program::Prepare(ParsedIr& ir, Cpus cpus) const {
  SelectTarget(*ir.module, options_);
  if (cpus == Cpus::kHostOnly) RequireHostSupport(*ir.module);
  PrepareForCodegen(ir, options_);
}

std::string Program::CompileWhole(Format format, Cpus cpus) {
  const bool is_object = format == Format::kObject;
  std::string code;
  WithIr([&](std::unique_ptr<ParsedIr>& parsed) {
    const std::unique_ptr<ParsedIr> ir = std::move(parsed);
    // Naming the values that passes create costs time, and only assembly shows the names.
    ir->context.setDiscardValueNames(is_object);
    Prepare(*ir, cpus);
    code = GenerateCode(
        *ir, options_,
        is_object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile);
  });
  return code;
}

std::string Program::CompileObject(Cpus cpus) {
  std::string object;
  std::unique_ptr<ParsedIr> to_split;
  Partition partition;
  WithIr([&](std::unique_ptr<ParsedIr>& parsed) {
    std::unique_ptr<ParsedIr> ir = std::move(parsed);
    ir->context.setDiscardValueNames(true);
    Prepare(*ir, cpus);
    partition = PartitionModule(*ir->module);
    if (partition.code.size() > 1) {
      to_split = std::move(ir);
    } else {
      object = GenerateCode(*ir, options_, llvm::CodeGenFileType::ObjectFile);
    }
  });
  if (!to_split) return object;
  try {
    return CompileParts(std::move(to_split), partition, options_, cache_ ? &*cache_ : nullptr,
                        StackForRecursion(text_->text));
  } catch (const std::runtime_error&) {
    // Some things exist only within one object, such as the distance between two functions. If the
    // fault is the IR's own, this reports it, and in the same words whichever thread met it first.
    return CompileWhole(Format::kObject, cpus);
  }
}

const std::string& Program::RunnableObject() {
  if (!object_ && cache_) object_ = cache_->Read(cache_key_);
  if (object_) return *object_;
  Explain("compile", [&] { object_ = CompileObject(Cpus::kHostOnly); });
  if (cache_) {
    cache_->Write(cache_key_, *object_);
    cache_->Prune();
  }
  return *object_;
}

std::string Program::Render(Format format) {
  std::string output;
  if (format == Format::kObject) {
    try {
      output = RunnableObject();
    } catch (const std::runtime_error&) {
      Explain("compile", [&] { output = CompileObject(Cpus::kAny); });
    }
  } else if (format == Format::kAssembly) {
    Explain("compile", [&] { output = CompileWhole(format, Cpus::kAny); });
  } else {
    Explain("write", [&] {
      WithIr([&](const auto& parsed) {
        llvm::raw_string_ostream stream(output);
        if (format == Format::kText) {
          parsed->module->print(stream, nullptr);
        } else {
          llvm::WriteBitcodeToFile(*parsed->module, stream);
        }
      });
    });
  }
  return output;
}

std::string ToValidUtf8(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

}  // namespace orclink_llvm
