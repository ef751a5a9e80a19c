// <orclink/core.h>: the loader for C programs, with neither TVM-FFI nor Python.
//
// An orclink_image is a reference to a module. Other modules and pending thread-local destructors
// hold references too, and the module is unloaded when the last reference goes.
#include "orclink/core.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>

#include "load/errors.h"
#include "load/process.h"
#include "load/read_inputs.h"
#include "load/transaction.h"
#include "support/thread_text.h"

namespace orclink::capi {

struct Module : NoCopy {
  struct Instance final : load::Instance {
    using load::Instance::Instance;
    std::shared_ptr<void> HoldOwner() override { return owner.lock(); }

    std::weak_ptr<Module> owner;
  };

  explicit Module(const load::Options& options = {}, std::vector<std::string> libraries = {})
      : instance(std::make_shared<Instance>(options, std::move(libraries))) {}
  ~Module() { instance->Unload(); }

  const std::shared_ptr<Instance> instance;
};

}  // namespace orclink::capi

struct orclink_image {
  std::shared_ptr<orclink::capi::Module> module;
};

namespace orclink::capi {
namespace {

[[maybe_unused]] const bool is_initialized = (load::Process::Initialize(), true);

using LastError = ThreadText<orclink_image>;

// Returns null if `work` fails.
template <typename Work>
auto ReportFailure(Work work) -> decltype(work()) {
  try {
    try {
      return work();
    } catch (const Error& error) {
      LastError::Set(PrintableLines(error.what()));
    }
  } catch (const std::exception&) {
    LastError::Set("out of memory");
  }
  return nullptr;
}

template <typename Item>
std::span<Item> ListOf(Item* items, size_t count, const char* what) {
  if (!items && count > 0) Fail(what, " is NULL, but its count is ", count);
  if constexpr (std::is_pointer_v<Item>) {
    if (std::count(items, items + count, nullptr) > 0) Fail(what, " holds a NULL");
  }
  return {items, count};
}

// The caller may have been built against a header with fewer fields, or with more.
std::shared_ptr<Module> CreateModule(const orclink_options* given) {
  if (!given) return std::make_shared<Module>();
  if (given->struct_size < sizeof(size_t) || given->struct_size > 4 * kKiB)
    Fail("set the options' struct_size to sizeof(orclink_options)");
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->struct_size);
  if (bytes.find_first_not_of('\0', sizeof(*given)) != bytes.npos)
    Fail("the options use a field that this version of orclink lacks");
  orclink_options known{};
  std::memcpy(&known, given, std::min(bytes.size(), sizeof(known)));

  load::Options options{known.name ? known.name : ""};
  const auto libraries = ListOf(known.libraries, known.library_count, "libraries");
  for (const orclink_image* image : ListOf(known.images, known.image_count, "images"))
    options.modules.push_back({image->module->instance.get()});
  if (known.find_symbol) {
    options.find_symbol = [known](Name name) {
      const void* address = known.find_symbol(known.context, std::string(name.text()).c_str());
      return address ? std::optional(AsAddress(address)) : std::nullopt;
    };
  }
  return std::make_shared<Module>(options,
                                  std::vector<std::string>(libraries.begin(), libraries.end()));
}

orclink_image* Open(std::span<const orclink_input> inputs, const orclink_options* options) {
  const load::LoaderCall call;
  std::vector<load::Source> sources;
  for (const auto& [path, data, size, flags] : inputs) {
    if (!path && !data) Fail("input ", sources.size(), " has neither a path nor data");
    if (flags & ~(ORCLINK_WHOLE_ARCHIVE | ORCLINK_MMAP))
      Fail("input ", sources.size(), " has a flag that this version of orclink lacks");
    sources.push_back({path ? path : "", std::nullopt, (flags & ORCLINK_WHOLE_ARCHIVE) != 0,
                       (flags & ORCLINK_MMAP) != 0});
    if (data) sources.back().bytes.emplace(static_cast<const char*>(data), size);
  }
  auto image = std::make_unique<orclink_image>(orclink_image{CreateModule(options)});
  Module::Instance& instance = *image->module->instance;
  instance.owner = image->module;
  load::Transaction transaction(instance, load::ReadInputs(sources, /*outlives_call=*/false));
  transaction.Link();
  transaction.Commit();
  try {
    transaction.Construct();
  } catch (...) {
    Fail("cannot load ", Printable(transaction.label()), ": a constructor threw ",
         load::DescribeCurrentException());
  }
  transaction.Publish();
  return image.release();
}

void* FindSymbol(const orclink_image* image, const char* name) {
  if (!image || !name) Fail("orclink_symbol needs an image and a name");
  const link::Definition* symbol = image->module->instance->Find(Name(name));
  if (!symbol) Fail("the image defines no global symbol ", name);
  if (symbol->is_thread_local)
    Fail(name, " is a thread-local, which has another address in each thread");
  return AsPointer(symbol->address);
}

}  // namespace
}  // namespace orclink::capi

using namespace orclink::capi;

orclink_image* orclink_open(const orclink_input* inputs, size_t count,
                            const orclink_options* options) {
  return ReportFailure([&] { return Open(ListOf(inputs, count, "inputs"), options); });
}

void* orclink_symbol(orclink_image* image, const char* name) {
  return ReportFailure([&] { return FindSymbol(image, name); });
}

void orclink_close(orclink_image* image) { delete image; }

const char* orclink_error(void) { return LastError::Get().data(); }
