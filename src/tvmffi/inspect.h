#pragma once

#include <tvm/ffi/container/map.h>

#include "tvmffi/request.h"

namespace orclink::tvmffi {

using Record = tvm::ffi::Map<tvm::ffi::String, tvm::ffi::Any>;

// Does a real link, describes it and drops it, so the report cannot disagree with a load.
// docs/debugging.md lists its keys. It throws only if the files cannot be read as objects.
Record Inspect(Request&& request);

}  // namespace orclink::tvmffi
