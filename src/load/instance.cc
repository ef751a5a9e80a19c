#include "load/instance.h"

#include <algorithm>
#include <iterator>
#include <new>
#include <unordered_set>
#include <utility>

#include "load/process.h"
#include "os/threads.h"

namespace orclink::load {

Instance::Instance(const Options& options, std::vector<std::string> libraries)
    : options_(options), growth_(options.grows ? std::make_unique<Growth>(globals_) : nullptr) {
  for (const auto& [named, words_before] : options.modules) {
    module_references_.push_back(named->KeepLoaded());
    std::ranges::move(named->host_->ListLibraries(), std::back_inserter(libraries));
  }
  host_ = os::NameLibraries(os::LibraryWords(std::move(libraries)));
}

// A growing library's images are freed in a loop, since recursion could overflow the stack.
Instance::~Instance() {
  while (newest_image_) newest_image_ = std::move(newest_image_->earlier);
}

void Instance::Adopt(std::unique_ptr<Image>&& image) {
  globals_.ReserveMore(std::ranges::count_if(image->definitions.list,
                                             [](const auto& symbol) { return symbol.is_global; }));
  const auto lock = os::Lock();
  under_construction_ = image.get();
  image->earlier = std::move(newest_image_);
  newest_image_ = std::move(image);
}

void Instance::Publish(const Image& image, const link::Definition* except) {
  for (const link::Definition& definition : image.definitions.list) {
    if (definition.is_global && &definition != except) globals_.Insert(definition);
  }
  under_construction_ = nullptr;
}

// A long chain of modules is dropped in a loop, where recursion would overflow the stack.
Instance::ModuleReferences::~ModuleReferences() {
  thread_local ModuleReferences* outermost = nullptr;
  if (empty()) return;
  if (outermost) {
    outermost->splice(outermost->end(), *this);
    return;
  }
  for (outermost = this; !empty(); pop_front()) front().reset();
  outermost = nullptr;
}

void Instance::Unload() {
  const os::CancellationGuard guard;
  if (MayHaveConstructedSharedVariable() || !exit_handlers_.RunAtUnload(*this))
    Process::Get().KeepUntilExit(shared_from_this());
}

// Whoever constructs a singleton registers its destructor and gives it a vtable. If that was this
// module, unloading would destroy the copy that a library or another module goes on using.
bool Instance::MayHaveConstructedSharedVariable() const {
  for (const Image* image = newest_image_.get(); image; image = image->earlier.get()) {
    if (std::ranges::any_of(image->unset_guards, [](auto* guard) { return *guard != 0; }))
      return true;
  }
  return false;
}

std::optional<uint64_t> Instance::FindSharedVariable(std::string_view name) const {
  for (const Image* image : Describe().images) {
    const auto found =
        std::ranges::find(image->shared_variables, name, &link::SharedVariable::name);
    if (found != image->shared_variables.end()) return found->address;
  }
  return std::nullopt;
}

void Instance::Retain(std::string_view reason) {
  if (is_retained_) return;
  Process& process = Process::Get();
  std::shared_ptr<void> owner = HoldOwner();
  std::string copy(reason);
  {
    const auto lock = os::Lock();
    if (is_retained_) return;
    retained_because_ = std::move(copy);
    is_retained_ = true;
  }
  process.KeepUntilExit(std::move(owner));
  ++process.retained_modules;
}

// Breadth first, as a shared library's dependencies are searched.
std::vector<Instance*> Instance::ListModules() const {
  std::vector<Instance*> modules;
  std::unordered_set<Instance*> seen;
  for (size_t next = 0; next <= modules.size(); ++next) {
    for (const auto& [named, words_before] :
         (next == 0 ? this : modules[next - 1])->options().modules) {
      if (seen.insert(named).second) modules.push_back(named);
    }
  }
  return modules;
}

const link::Definition* Instance::FindIn(std::span<Instance* const> modules, Name name) {
  for (const Instance* module : modules) {
    const link::Definition* definition = module->Find(name);
    if (definition && !definition->is_hidden) return definition;
  }
  return nullptr;
}

Instance::Description Instance::Describe() const {
  const auto lock = os::Lock();
  Description description{options().name, retained_because_};
  for (const Image* image = newest_image_.get(); image; image = image->earlier.get())
    description.images.push_back(image);
  std::ranges::reverse(description.images);
  if (description.name.empty() && newest_image_)
    description.name = description.images.front()->definitions.label;
  return description;
}

bool Instance::AtExit(os::Handler handler, void* argument) {
  return ExitHandlers::AddAtExit(handler, argument, shared_from_this(), *this);
}

// Members are destroyed in reverse, so the owner goes first and unloads the instance while the
// instance is still alive.
std::shared_ptr<void> Instance::KeepLoaded() {
  struct References {
    std::shared_ptr<void> instance;
    std::shared_ptr<void> owner;
  };
  return std::make_shared<References>(References{shared_from_this(), HoldOwner()});
}

std::optional<uint64_t> Instance::FindDefinition(std::string_view text, bool skip_own) {
  const Name name(text);
  const link::Definition* found = skip_own ? nullptr : Find(name);
  if (const Image* image = under_construction_; image && !skip_own) {
    if (const link::Definition* own = image->FindGlobal(name)) found = own;
  }
  if (!found || found->is_hidden) {
    try {
      if (const auto address = FindSupplied(name, options().dlsym_may_ask)) return address;
    } catch (...) {
      os::RethrowIfThreadIsEnding();  // Any other exception has no way through dlsym's caller.
    }
    found = FindIn(ListModules(), name);
  }
  if (!found) return std::nullopt;
  return found->address +
         (found->is_thread_local ? os::AddressInThisThread(*found->image->thread_locals) : 0);
}

std::vector<format::TlsBlock*> Instance::ListThreadLocalBlocks() {
  std::vector<format::TlsBlock*> blocks;
  for (const Image* image : Describe().images) {
    if (format::TlsBlock* block = image->definitions.thread_locals.get()) blocks.push_back(block);
  }
  return blocks;
}

std::optional<uint64_t> Instance::RecallOrAsk(Name name, bool may_ask) {
  auto lock = os::Lock();
  if (const auto known = supplied_.find(name.text()); known != supplied_.end())
    return known->second;
  if (!may_ask) return std::nullopt;
  lock.unlock();
  const std::optional<uint64_t> address = options().find_symbol(name);
  lock.lock();
  return supplied_.emplace(name.text(), address).first->second;
}

void Instance::ForgetUnsupplied() {
  if (!options().find_symbol) return;
  const auto lock = os::Lock();
  std::erase_if(supplied_, [](const auto& answer) { return !answer.second; });
}

bool Instance::FindPlace(uint64_t address, FunctionRef<void(const os::ImagePlace&)> use) {
  const auto lock = os::Lock();
  const ImageEntry* entry = Process::Get().images.Find(address);
  const link::Definition* symbol = entry ? entry->FunctionAt(address) : nullptr;
  for (const Image* own = newest_image_.get(); own && !entry; own = own->earlier.get()) {
    if (own->memory.data.Contains(address)) entry = &own->entry;
  }
  if (!entry) return false;
  for (const link::Definition& variable : entry->definitions->list) {
    if (!symbol && variable.is_readable && address - variable.address < variable.size)
      symbol = &variable;
  }
  use({entry->definitions->label.data(), entry->code.begin,
       symbol ? symbol->name.text().data() : nullptr, symbol ? symbol->address : 0});
  return true;
}

}  // namespace orclink::load
