#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/interface.h"
#include "load/exit_handlers.h"
#include "load/image.h"
#include "load/link_queue.h"
#include "load/options.h"
#include "os/host_scope.h"
#include "os/runtime.h"
#include "support/concurrent_index.h"

namespace orclink::load {

// One module's presence in the process: its images, what they depend on, and whatever their code
// has registered with the C library. Its owner is the object that the user holds.
class Instance : public os::ModuleServices, public std::enable_shared_from_this<Instance> {
 public:
  // `libraries` are words as on ld's command line: see os/library_words.h.
  explicit Instance(const Options& options, std::vector<std::string> libraries = {});
  virtual ~Instance();

  // Runs the destructors. The memory goes with the last reference to the instance.
  void Unload();
  // Keeps the owner, and so the instance, until exit. Only the first reason is recorded.
  void Retain(std::string_view reason);
  bool is_retained() const { return is_retained_; }

  // A global symbol of a finished link, hidden or not. It takes no lock.
  const link::Definition* Find(Name name) const { return globals_.Find(name); }
  // The copy that the module uses in place of its own definition of a variable. A linear search.
  std::optional<uint64_t> FindSharedVariable(std::string_view name) const;
  // The modules that this one names, and those that they name, in the order of search.
  std::vector<Instance*> ListModules() const;
  // The first visible definition of `name` in `modules`.
  static const link::Definition* FindIn(std::span<Instance* const> modules, Name name);

  // The caller's address for a name. The caller is asked once for each name, with no lock held.
  std::optional<uint64_t> FindSupplied(Name name, bool may_ask = true) {
    return options_.find_symbol ? RecallOrAsk(name, may_ask) : std::nullopt;
  }
  // Forgets the names that the caller did not supply, since it may do so after a failed link.
  void ForgetUnsupplied();

  struct Description {
    std::string name;
    std::string retained_because;
    std::vector<const Image*> images;  // Valid while the instance is.
  };
  Description Describe() const;

  bool AtExit(os::Handler handler, void* argument) override;
  std::shared_ptr<void> KeepLoaded() override;
  std::optional<uint64_t> FindDefinition(std::string_view name, bool skip_own) override;
  bool FindPlace(uint64_t address, FunctionRef<void(const os::ImagePlace&)> use) override;
  std::vector<format::TlsBlock*> ListThreadLocalBlocks() override;
  os::HostScope& host() override { return *host_; }

  const Options& options() const { return options_; }
  // Null unless the module is a growing library.
  LinkQueue* queue() { return growth_ ? &growth_->queue : nullptr; }

  // A reference to the owner, or null once the owner is being destroyed.
  virtual std::shared_ptr<void> HoldOwner() { return nullptr; }
  // The owner sets this if the module's code can write to tvm-ffi's tables, which have no lock.
  std::atomic<bool> may_register = false;

 private:
  friend class Transaction;

  // Only the thread that is linking may use the members after the queue.
  struct Growth {
    explicit Growth(const ConcurrentIndex<link::Definition>& globals) : earlier(globals) {}

    LinkQueue queue;
    link::EarlierLinks earlier;
    // Where a new image can lie and reach all the earlier images.
    AddressRange reach = AddressRange::Everything();
    uint64_t last_code = 0;
  };

  struct ModuleReferences : std::list<std::shared_ptr<void>> {
    ~ModuleReferences();
  };

  Growth* growth() const { return growth_.get(); }
  std::optional<uint64_t> RecallOrAsk(Name name, bool may_ask);
  bool MayHaveConstructedSharedVariable() const;
  // If it throws, the image is left with the caller.
  void Adopt(std::unique_ptr<Image>&& image);
  void Publish(const Image& image, const link::Definition* except);

  // Members are destroyed in reverse, so the module's dependencies outlive its images.
  ModuleReferences module_references_;
  const Options options_;
  std::unique_ptr<os::HostScope> host_;
  std::unique_ptr<Image> newest_image_;  // Under the lock.
  ConcurrentIndex<link::Definition> globals_;
  const std::unique_ptr<Growth> growth_;
  ExitHandlers exit_handlers_;

  std::atomic<const Image*> under_construction_ = nullptr;
  std::atomic<bool> is_retained_ = false;
  std::string retained_because_;  // The loader's lock guards this and `supplied_`.
  std::map<std::string, std::optional<uint64_t>, std::less<>> supplied_;
};

}  // namespace orclink::load
