"""`dlmopen`: the loader itself in a namespace of its own, and other libraries in theirs."""

import os
import subprocess

import pytest
from kit import FFI_LIBRARY, GCC, build, c, require_package, shared
from kit.loaders import is_control

# host LOADER STEP...  A step opens the loader, opens zlib in a new namespace, or loads a file.
HOST = r"""
    #include <dlfcn.h>
    #include <stdio.h>
    #include <string.h>
    #define CALL(name, ...) ((__typeof__(name)*)dlsym(loader, #name))(__VA_ARGS__)
    int main(int count, char** words) {
      void* loader = 0;
      for (int i = 2; i < count; i++) {
        if (!strcmp(words[i], "dlopen")) {
          loader = dlopen(words[1], RTLD_NOW);
        } else if (!strcmp(words[i], "dlmopen")) {
          loader = dlmopen(LM_ID_NEWLM, words[1], RTLD_NOW);
        } else if (!strcmp(words[i], "other")) {
          if (!dlmopen(LM_ID_NEWLM, "libz.so.1", RTLD_NOW)) return 2;
        } else {
          TVMFFIByteArray name = {"ffi.ModuleLoadFromFile", 22};
          TVMFFIObjectHandle load;
          TVMFFIAny path = {.type_index = kTVMFFIRawStr, .v_c_str = words[i]}, module = {0};
          if (!loader || CALL(TVMFFIFunctionGetGlobal, &name, &load)) return 3;
          if (CALL(TVMFFIFunctionCall, load, &path, 1, &module)) dprintf(1, "refused ");
        }
      }
      dprintf(1, "end ");
    }
"""
SAYS = """
    #include <dlfcn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #define AT_LOAD __attribute__((constructor)) static void init(void)
"""
# A module's source, and what the process prints, in any order.
MODULES = {
    "nothing special": ('AT_LOAD { dprintf(1, "made "); }', "end made"),
    "a thread-local": ('__thread int n = 3; AT_LOAD { dprintf(1, "%d ", n); }', "3 end"),
    "exit handlers": (
        """
        static void bye(void) { dprintf(1, "atexit "); }
        __attribute__((destructor)) static void fini(void) { dprintf(1, "fini "); }
        AT_LOAD { atexit(bye); }
        """,
        "atexit end fini",
    ),
    "the C library of its own namespace": (
        """
        AT_LOAD {
          Dl_info info;
          void *map, *ffi;
          Lmid_t ours, theirs;
          dladdr1(malloc, &info, &map, RTLD_DL_LINKMAP), dlinfo(map, RTLD_DI_LMID, &ours);
          dladdr1(TVMFFIFunctionCall, &info, &ffi, RTLD_DL_LINKMAP);
          dlinfo(ffi, RTLD_DI_LMID, &theirs);
          dprintf(1, ours == theirs ? "same " : "different ");
        }
        """,
        "end same",
    ),
    "an undefined symbol": ("int absent(void); void* used = absent;", "end refused"),
}


@pytest.mark.parametrize("steps", ["dlmopen load", "other dlopen load", "dlopen load other"])
@pytest.mark.parametrize("having", MODULES)
def test_process_exits_cleanly_after_a_module_with(load, having, steps):
    source, printed = MODULES[having]
    code, loader = c(SAYS + source, "-O2 -fPIC -D_GNU_SOURCE"), FFI_LIBRARY
    if is_control(load):
        code = shared([code])
    else:
        loader = require_package("orclink") / "lib" / "liborclink.so"
    host = build([GCC.c, c(HOST, "-O1 -fPIC -D_GNU_SOURCE")], suffix=".bin")
    words = [code if step == "load" else step for step in steps.split()]
    environment = os.environ | {"LD_LIBRARY_PATH": str(FFI_LIBRARY.parent)}
    done = subprocess.run(
        [host, loader, *words], capture_output=True, text=True, env=environment, timeout=60
    )
    assert (done.returncode, done.stderr, sorted(done.stdout.split())) == (0, "", printed.split())
