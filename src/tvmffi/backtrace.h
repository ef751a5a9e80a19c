// tvm-ffi's backtrace leaves out the frames that it cannot name, which are all the loaded ones.
#pragma once

#include <string>
#include <string_view>

namespace orclink::tvmffi {

// TVMFFIBacktrace's arguments.
struct BacktraceRequest {
  const char* file = nullptr;
  int line = 0;
  const char* function = nullptr;
  bool crosses_ffi_boundary = false;
};

// `host_backtrace`, which is tvm-ffi's answer to `request`, with this thread's loaded frames in it.
std::string AddLoadedFrames(std::string_view host_backtrace, const BacktraceRequest& request);

}  // namespace orclink::tvmffi
