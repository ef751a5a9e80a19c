#pragma once

#include "load/transaction.h"

namespace orclink::tvmffi {

// tvm-ffi's tables of functions, types and context symbols have no lock. They rely on dlopen
// running one library's constructors at a time, so links whose constructors may write to them hold
// this lock. Other links never wait. A thread may take it again.
class RegistrationLock : NoCopy {
 public:
  RegistrationLock(load::Instance& instance, const load::Transaction& transaction);
  ~RegistrationLock();

 private:
  bool is_owner_ = false;
};

}  // namespace orclink::tvmffi
