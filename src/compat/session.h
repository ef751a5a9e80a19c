// Standing in for tvm_ffi_orcjit ("upstream"), the package that orclink replaces.
//
// Its clients load objects through a session, which owns slabs of memory, and reach it by global
// functions named tvm_ffi_orcjit.*. Here a session is an arena, and upstream_names.cc answers to
// those.
#pragma once

#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/object.h>

#include <cstdint>
#include <memory>

#include "load/memory/arena.h"
#include "tvmffi/request.h"

namespace orclink::compat {

// Modules keep the arena alive, and need no session.
class Session final : public tvm::ffi::Object {
 public:
  // 0 is the usual size. A negative size means no regions of its own: it uses orclink::Load's.
  explicit Session(int64_t slab_size);

  tvm::ffi::Module Load(tvmffi::Request&& request) const;
  // Unmaps the empty regions and counts them.
  int64_t ClearFreeSlabs() const;

  // Not upstream's key, under which its functions would take this object for one of theirs.
  TVM_FFI_DECLARE_OBJECT_INFO_FINAL("orclink.ExecutionSession", Session, tvm::ffi::Object);

 private:
  std::shared_ptr<load::Arena> arena_;
};

}  // namespace orclink::compat
