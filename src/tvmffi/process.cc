#include "tvmffi/process.h"

#include "tvmffi/error_wrappers.h"
#include "tvmffi/retention.h"

namespace orclink::tvmffi {

Process::Process() : harmless_names(ListHarmlessNames()) {
  for (const os::Builtin& wrapper : ListErrorWrappers())
    builtins.Insert(Name(wrapper.name), wrapper);
  system.AddToCrashReports(AsAddress(&TVMFFIBacktrace), &load::FindCrashFrame);
}

}  // namespace orclink::tvmffi
