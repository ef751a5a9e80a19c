#include "load/image_list.h"

#include <chrono>
#include <cstddef>
#include <span>
#include <thread>

extern "C" {
constinit std::atomic<orclink::load::ImageEntry*> orclink_images = nullptr;
}

namespace orclink::load {
namespace {

static_assert(sizeof(ImageEntry) == 72 && sizeof(link::Definition) == 48 &&
                  offsetof(link::Definition, address) == 16,
              "the script for core files reads these");

constinit std::atomic<bool> is_crashing = false;

}  // namespace

void ImageEntry::Insert() {
  ImageEntry* first = orclink_images.load(std::memory_order_relaxed);
  next.store(first, std::memory_order_relaxed);
  if (first) first->previous = this;
  orclink_images.store(this, std::memory_order_release);
}

void ImageEntry::Remove() {
  (previous ? previous->next : orclink_images) = next.load();
  if (next) next.load()->previous = previous;
  // The signal handler may have reached this entry already.
  if (is_crashing) std::this_thread::sleep_for(std::chrono::seconds(10));
}

// A size may be only an upper bound, so the nearest start wins. Of aliases the last does, since
// globals follow locals.
const link::Definition* ImageEntry::FunctionAt(uint64_t address) const {
  const link::Definition* nearest = nullptr;
  for (const link::Definition& function : std::span(symbols, symbol_count)) {
    if (function.names_function && address - function.address < function.size &&
        (!nearest || function.address >= nearest->address))
      nearest = &function;
  }
  return nearest;
}

std::optional<os::CrashFrame> FindCrashFrame(uint64_t address) {
  is_crashing = true;
  for (const ImageEntry* image = orclink_images; image; image = image->next) {
    if (!image->code.Contains(address)) continue;
    const link::Definition* function = image->FunctionAt(address);
    return os::CrashFrame{image->label, function ? function->name.text() : ""};
  }
  return std::nullopt;
}

}  // namespace orclink::load
