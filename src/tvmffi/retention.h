// An FFI object's deleter is code in the module that made it, so whatever a module hands out or
// registers may point into it for ever. By default it is unloaded only if it provably did neither.
#pragma once

#include <tvm/ffi/c_api.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "link/link.h"
#include "tvmffi/context_slots.h"

namespace orclink::tvmffi {

// The functions and slots that keep no pointer into their caller, each with whether it is libm's.
NameTable<bool> ListHarmlessNames();

// The imports and context slots that are not known to be harmless, but no more than `most`.
std::vector<std::string_view> ListUnsafeNames(const link::Link& link, const ContextSlots& slots,
                                              size_t most);

// True unless a result of this type is complete in itself.
inline bool MayPointIntoModule(int32_t type_index) {
  constexpr uint32_t kPlainValues = 1 << kTVMFFINone | 1 << kTVMFFIInt | 1 << kTVMFFIBool |
                                    1 << kTVMFFIFloat | 1 << kTVMFFIDataType | 1 << kTVMFFIDevice |
                                    1 << kTVMFFISmallStr | 1 << kTVMFFISmallBytes;
  return static_cast<uint32_t>(type_index) >= 32 || !(kPlainValues >> type_index & 1);
}

}  // namespace orclink::tvmffi
