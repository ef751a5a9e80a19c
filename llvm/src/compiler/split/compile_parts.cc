// An LLVM context serves one thread at a time. So the threads take turns to cut a part out of the
// module and write it as bitcode, and each reads its part into a new context to compile it there.
// The bitcode is also the part's key in the cache.
#include "compiler/split/compile_parts.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>

#include <atomic>
#include <mutex>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "compiler/codegen.h"
#include "compiler/guard.h"
#include "compiler/split/extract.h"
#include "compiler/split/merge.h"
#include "compiler/threads.h"

namespace orclink_llvm {
namespace {

class PartCompiler {
 public:
  PartCompiler(std::unique_ptr<ParsedIr> ir, const Partition& partition, const Options& options,
               const ObjectCache* cache)
      : partition_(partition),
        options_(options),
        cache_(cache),
        ir_(std::move(ir)),
        extractor_(*ir_->module),
        queue_(partition.code.size()),
        compiled_(partition.code.size() + 1) {
    // The largest come first, so that no thread is left alone with one at the end.
    std::iota(queue_.begin(), queue_.end(), 0);
    llvm::stable_sort(queue_, [&](size_t one, size_t other) {
      return partition.code[one].instructions > partition.code[other].instructions;
    });
  }

  // What each thread runs.
  void Work() {
    try {
      while (CompileNextPart()) {
      }
    } catch (...) {
      failed_ = true;
      throw;
    }
  }

  [[nodiscard]] std::string Merge() const { return MergeObjects(compiled_, extractor_.locals()); }

 private:
  bool CompileNextPart() {
    std::unique_lock turn(mutex_);
    if (failed_ || !ir_) return false;
    if (next_ == queue_.size()) {
      CompileData();
      return false;
    }
    const size_t index = queue_[next_++];
    const std::string bitcode = Extract(index);
    turn.unlock();
    compiled_[index].object = CompileCode(bitcode);
    return true;
  }

  std::string Extract(size_t index) {
    std::string bitcode;
    RunGuarded([&] {
      // Owned by this frame meanwhile, so that a context that LLVM gave up on is never used again.
      ParsedIr* ir = ir_.release();
      Extractor::Part part = extractor_.TakeCode(partition_.code[index].definitions);
      llvm::raw_string_ostream stream(bitcode);
      llvm::WriteBitcodeToFile(*part.module, stream);
      compiled_[index].renames = std::move(part.renames);
      ir_.reset(ir);
    });
    return bitcode;
  }

  [[nodiscard]] std::string CompileCode(const std::string& bitcode) const {
    const std::string key = cache_ ? cache_->Key(ObjectCache::Input::kPart, bitcode) : "";
    if (auto object = cache_ ? cache_->Read(key) : std::nullopt) return std::move(*object);
    std::string object;
    RunGuarded([&] {
      ParsedIr part;
      part.context.setDiscardValueNames(true);
      auto module = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, ""), part.context);
      if (!module) throw std::runtime_error(llvm::toString(module.takeError()));
      part.module = std::move(*module);
      object = GenerateCode(part, options_, llvm::CodeGenFileType::ObjectFile);
    });
    if (cache_) cache_->Write(key, object);
    return object;
  }

  // In the module's own context, and never cached: emitting data is faster than writing its
  // bitcode.
  void CompileData() {
    RunGuarded([&] {
      const std::unique_ptr<ParsedIr> ir = std::move(ir_);
      Extractor::Part part = extractor_.TakeData(partition_.data);
      std::swap(ir->module, part.module);
      compiled_.back() = {.object = GenerateCode(*ir, options_, llvm::CodeGenFileType::ObjectFile),
                          .renames = std::move(part.renames)};
    });
  }

  const Partition& partition_;
  const Options& options_;
  const ObjectCache* cache_;

  std::mutex mutex_;  // Guards the next four.
  std::unique_ptr<ParsedIr> ir_;
  Extractor extractor_;
  std::vector<size_t> queue_;
  size_t next_ = 0;

  std::atomic<bool> failed_ = false;
  std::vector<CompiledPart> compiled_;  // The code, in the module's order, and then the data.
};

}  // namespace

std::string CompileParts(std::unique_ptr<ParsedIr> ir, const Partition& partition,
                         const Options& options, const ObjectCache* cache, size_t recursion_bytes) {
  PartCompiler compiler(std::move(ir), partition, options, cache);
  RunOnThreads(std::min(ThreadLimit(options), partition.code.size()), recursion_bytes,
               [&] { compiler.Work(); });
  return compiler.Merge();
}

}  // namespace orclink_llvm
