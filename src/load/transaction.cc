#include "load/transaction.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <tuple>
#include <utility>

#include "load/errors.h"
#include "load/process.h"
#include "load/read_inputs.h"
#include "os/debugging.h"
#include "os/host_scope.h"
#include "os/pages.h"
#include "os/reservation.h"
#include "os/runtime.h"
#include "os/system.h"
#include "support/limits.h"

namespace orclink::load {
namespace {

// Frees the input's pages as they are copied, so that a large section is never in memory twice.
void MoveBytes(const Buffer& input, std::string_view content, char* output) {
  constexpr size_t kWorthDiscarding = 256 * kKiB;
  constexpr size_t kStep = 16 * kMiB;
  for (size_t done = 0; done < content.size(); done += kStep) {
    const std::string_view step = content.substr(done, kStep);
    std::memcpy(output + done, step.data(), step.size());
    if (input.owner && step.size() >= kWorthDiscarding) {
      os::Discard(os::WholePages({AsAddress(step.data()), AsAddress(step.data()) + step.size()}));
    }
  }
}

}  // namespace

Transaction::Transaction(Instance& instance, format::Inputs inputs)
    : instance_(instance),
      label_(instance.options().name.empty() ? inputs.Label() : instance.options().name),
      environment_(instance),
      link_(os::ObjectFormat(), Prepare(std::move(inputs)), environment_,
            instance.growth() ? &instance.growth()->earlier : nullptr) {}

Transaction::~Transaction() {
  if (instance_.growth()) instance_.under_construction_ = nullptr;
  if (unadopted_) instance_.ForgetUnsupplied();
  if (is_constructing_) instance_.exit_handlers_.EndConstruction(/*succeeded=*/false);
}

// Appends the archives in the `libraries` option to the inputs, as on a linker's command line.
format::Inputs Transaction::Prepare(format::Inputs inputs) {
  if (instance_.growth()) instance_.host().RereadUnopened();
  // A growing library reads those archives for its first link, and keeps them for the later links.
  const bool has_linked = instance_.growth() && instance_.growth()->last_code != 0;
  if (instance_.host().archives.empty() || has_linked) return inputs;
  std::vector<Source> sources;
  for (const os::NamedArchive& named : instance_.host().archives) sources.push_back({named.path});
  inputs.Append(ReadInputs(sources, /*outlives_call=*/instance_.options().grows));
  return inputs;
}

void Transaction::Link(FunctionRef<void(const Error&)> report) {
  const auto named = [&](const Error& error) {
    return error.After("cannot link ", Printable(label()), ": ");
  };
  // Set while `report` runs, so that what it throws does not get the "cannot link" prefix twice.
  std::optional<Error> reported;
  try {
    needs_ = link_.Plan([&](const Error& error) {
      report(reported.emplace(named(error)));
      reported.reset();
    });
    Allocate();
    const auto& [code, data] = std::tie(image_.memory.code, image_.memory.data);
    result_ = link_.Write(
        {code, data, AsPointer(code.begin), AsPointer(data.begin),
         image_.memory.space().image_base},
        image_.definitions, label_, [&](const auto& section) { CopySection(section); },
        [&](format::TlsPlan& plan) { CreateThreadLocals(plan); });
    ReadDebugSections();
    link_.CloseFiles();
    if (is_needed_by_libraries()) {
      // The code must stay writable until Commit binds the deferred imports, and Commit cannot back
      // out. Sealing it once now finds out early whether a policy forbids executable memory.
      os::SealCode(image_.memory.code);
      os::Protect(image_.memory.code, os::Access::kReadWrite);
    } else {
      Protect();
    }
    image_.memory.space().AddFrames(code, result_.frames);
    image_.entry.unwind_records = result_.unwind_records;
  } catch (const Error& error) {
    throw reported.value_or(named(error));
  } catch (const std::bad_alloc&) {
    throw OutOfMemoryLoading(label());
  }
}

void Transaction::Allocate() {
  MemoryRequest request{needs_};
  image_.code_bytes = os::RoundUpToPage(needs_.code_size);
  request.code_size = std::max(needs_.code_size, os::CodeSizeForFrames(needs_.frame_count));
  if (request.code_size > kMaxCodeSize)
    Fail("its ", needs_.frame_count, " functions are more than an unwind table can hold");
  if (auto* growth = instance_.growth()) {
    request.grows = true;
    request.earlier_code = growth->last_code;
    request.preferred = growth->reach;
  }
  (instance_.options().arena ? instance_.options().arena : Process::Get().arena)
      ->Allocate(request, image_.memory);
  image_.memory.maps_files = needs_.maps_files;
}

void Transaction::CopySection(const link::SectionCopy& section) {
  const auto& [input, content, output, may_stay_in_file] = section;
  if (!may_stay_in_file) return MoveBytes(input, content, output);
  // Only whole pages can be mapped, so the section's two ends are copied.
  const AddressRange pages =
      os::WholePages({AsAddress(output), AsAddress(output) + content.size()});
  const uint64_t head = pages.begin - AsAddress(output);
  if (!image_.memory.space().MapFilePages(pages, input, content.data() + head))
    return MoveBytes(input, content, output);
  MoveBytes(input, content.substr(0, head), output);
  MoveBytes(input, content.substr(head + pages.size()), AsPointer(pages.end));
}

// Also gives the host scope the symbols that the named libraries need from the module. They may
// include thread-locals, which the host scope exports as it creates the block.
void Transaction::CreateThreadLocals(format::TlsPlan& plan) {
  os::HostScope& host = instance_.host();
  host.exports.clear();
  for (const std::string& name : environment_.needed_by_libraries) {
    if (const link::Definition* own = link_.Find(Name(name))) {
      host.exports.push_back(
          {own->name.text(), own->address, own->size, own->is_code, own->is_thread_local});
    }
  }
  if (!plan.empty())
    image_.definitions.thread_locals = host.CreateThreadLocals(plan, instance_.options().grows);
}

// The debugger is told of the image only once nothing may fail, so what it needs is read now.
void Transaction::ReadDebugSections() {
  tells_debugger_ = os::DebuggerWantsSymbols();
  if (!tells_debugger_) return;
  for (const format::Object* object : link_.ListObjects()) {
    if (object->buffer.sparse) object->ReadPieces(object->ListDebugPieces());
  }
}

void Transaction::Protect() {
  for (const AddressRange pages : result_.constant_pages) {
    if (!pages.empty()) os::Protect(pages, os::Access::kRead);
  }
  os::SealCode(image_.memory.code);
  if (!result_.variables_with_code.empty())
    os::Protect(result_.variables_with_code, os::Access::kReadWrite);
}

void Transaction::Commit() {
  if (!is_needed_by_libraries()) return Adopt();
  std::shared_ptr<void> reference = instance_.KeepLoaded();
  instance_.host().OpenBoundTo(
      link_.ListDeferredImports(), [&](std::span<const uint64_t> addresses) {
        // The shared libraries' constructors run next whatever happens here, and may call the
        // image, and the libraries are never closed. So the image is bound, protected and kept
        // until exit before any step that can run out of memory.
        link_.BindDeferredImports(addresses);
        Protect();
        Process::Get().KeepUntilExit(std::move(reference));
        const ScopeExit leak_if_unadopted([&] { std::ignore = unadopted_.release(); });
        result_.initializers = link_.ListInitializers();
        Adopt();
        instance_.Retain(Concat("a library that it names uses its ",
                                Demangled(environment_.needed_by_libraries.front())));
      });
}

void Transaction::Adopt() {
  if (tells_debugger_) {
    image_.debugger = os::TellDebugger(
        {link_.ListPlacedObjects(), image_.memory.code, result_.stubs, image_.memory.data});
  }
  image_.shared_variables = link_.ListSharedVariables();
  for (const link::SharedVariable& variable : image_.shared_variables) {
    const auto* guard = AsPointer<const volatile uint8_t*>(variable.address);
    if (variable.is_guard && *guard == 0) image_.unset_guards.push_back(guard);
  }
  image_.Register();
  // Registering the destructors can fail, so it precedes the constructors, which cannot be undone.
  if (!initializers().destructors.empty() || !initializers().priority_destructors.empty()) {
    instance_.exit_handlers_.AddDestructors(initializers());
    is_constructing_ = true;
  }
  instance_.Adopt(std::move(unadopted_));
}

void Transaction::Construct() {
  for (const uint64_t address : initializers().indirect_function_slots) {
    auto* slot = AsPointer<uint64_t*>(address);
    if (*slot == environment_.lazy_resolver) os::ResolveIndirectFunction(slot);
  }
  os::StartImage(instance_, result_.image_base, initializers().callbacks, [&] {
    for (const uint64_t constructor : initializers().constructors) os::RunConstructor(constructor);
  });
  if (std::exchange(is_constructing_, false))
    instance_.exit_handlers_.EndConstruction(/*succeeded=*/true);
}

void Transaction::DiscardIfUnreferenced(Name name) {
  const link::Definition* symbol = link_.Find(name);
  if (!symbol || symbol->size < kMiB || symbol->is_writable || is_needed_by_libraries() ||
      link_.IsSectionReferenced(name))
    return;
  discarded_ = symbol;
  os::Discard(os::WholePages({symbol->address, symbol->address + symbol->size}));
}

void Transaction::Publish() {
  if (auto* growth = instance_.growth()) {
    link_.AddTo(growth->earlier);
    const uint64_t code = growth->last_code = image_.memory.code.begin;
    const uint64_t near_end =
        std::max(image_.memory.code.end, image_.memory.data.begin + needs_.near_data_size);
    // If this image is out of the earlier images' reach, later images need only be near this image.
    if (!growth->reach.Contains(code)) growth->reach = AddressRange::Everything();
    growth->reach = growth->reach.Intersect(WithinReachOf(code)).Intersect(WithinReachOf(near_end));
  }
  instance_.Publish(image_, /*except=*/discarded_);
  ++Process::Get().finished_links;
}

const link::Definition* Transaction::Find(Name name) const {
  const link::Definition* own = link_.Find(name);
  return own ? own : instance_.Find(name);
}

}  // namespace orclink::load
