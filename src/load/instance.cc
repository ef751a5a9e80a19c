#include "load/instance.h"

#include <algorithm>
#include <new>
#include <unordered_set>
#include <utility>

#include "load/process.h"

namespace orclink::load {

Instance::Instance(Options options)
    : options_(std::move(options)), exit_handlers_(Process::Get().exit_list) {
  if (!options_.arena) options_.arena = Process::Get().arena;
  for (Instance* named : options_.modules) {
    module_references_.push_back(named->KeepLoaded());
    std::ranges::copy(named->host_->libraries, std::back_inserter(options_.libraries));
  }
  host_ = Process::Get().system.NameLibraries(std::exchange(options_.libraries, {}));
  if (options_.grows) growth_ = std::make_unique<Growth>(globals_);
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
  Process& process = Process::Get();
  if (!exit_handlers_.RunAtUnload()) process.KeepUntilExit(shared_from_this());
  if (owns_system_handlers) process.system.RemoveHandlers(static_cast<ModuleServices*>(this));
}

void Instance::Retain(const std::string& reason) {
  if (is_retained_) return;
  Process& process = Process::Get();
  std::shared_ptr<void> owner = hold_owner();
  {
    const auto lock = process.system.Lock();
    if (is_retained_) return;
    retained_because_ = reason;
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
    for (Instance* named : (next == 0 ? this : modules[next - 1])->options_.modules) {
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
  const auto lock = Process::Get().system.Lock();
  Description description{images_.empty() ? options_.name : images_.front()->label,
                          retained_because_};
  for (const auto& image : images_) description.images.push_back(image.get());
  return description;
}

bool Instance::AtExit(Handler handler, void* argument) {
  try {
    exit_handlers_.Add(ExitHandlers::Phase::kAtExit, handler, argument);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

// The owner goes first, and unloads the instance.
std::shared_ptr<void> Instance::KeepLoaded() {
  struct References {
    std::shared_ptr<void> instance;
    std::shared_ptr<void> owner;
  };
  return std::make_shared<References>(References{shared_from_this(), hold_owner()});
}

std::optional<uint64_t> Instance::FindDefinition(std::string_view text, bool skip_own) {
  const Name name(text);
  const link::Definition* found = skip_own ? nullptr : Find(name);
  if (const Image* image = under_construction_; image && !skip_own) {
    for (const link::Definition& own : image->definitions.list) {
      if (own.is_global && own.name == name) found = &own;
    }
  }
  if (!found || found->is_hidden) {
    if (const auto address = options_.find_symbol ? options_.find_symbol(name) : std::nullopt)
      return address;
    found = FindIn(ListModules(), name);
  }
  if (!found) return std::nullopt;
  return found->address +
         (found->is_thread_local ? found->image->thread_locals->AddressInThisThread() : 0);
}

}  // namespace orclink::load
