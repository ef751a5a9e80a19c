#include "tvmffi/errors.h"

#include <tvm/ffi/error.h>

namespace orclink::tvmffi {

// The backtrace is empty because taking one holds a lock of tvm-ffi's that fork does not release.
// Python cannot receive a message that is not UTF-8.
void Throw(const char* kind, std::string_view message) {
  throw tvm::ffi::Error(kind, PrintableLines(message), "");
}

void RethrowAsLinkError(const std::string& prefix) {
  std::string what;
  try {
    throw;
  } catch (const tvm::ffi::Error& error) {
    what = error.kind() + ": " + error.message();
  } catch (...) {
    what = load::DescribeCurrentException();
  }
  Fail(prefix, what);
}

}  // namespace orclink::tvmffi
