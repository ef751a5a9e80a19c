// What the C runtime and the system's loader do for a DLL when it is loaded, when a thread starts
// or ends, and at exit. format/coff/startup.cc lists the tables of functions that an image brings.
#pragma once

#include <span>

#include "os/os.h"

namespace orclink::os::windows {

void StartImage(ModuleServices& module, uint64_t image_base,
                std::span<const format::Callback> callbacks, FunctionRef<void()> run_constructors);

// Runs the destructors of this thread's thread-locals. At exit, their modules then stay.
void DestroyThreadLocals(bool is_exit);

// The C runtime cannot take a handler back, so these keep a list of their own.
bool AddExitHandler(System::Handler handler, void* argument, void* owner);
void RemoveExitHandlers(void* owner);
// Has `exit` run those, after DestroyThreadLocals.
void HookExit();

}  // namespace orclink::os::windows
