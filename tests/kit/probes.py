"""Ways to see what loaded code does when nobody calls it: in constructors, destructors, at exit."""

import os

from kit.compilers import c

# note("word") appends to a file, which still works once the interpreter has gone.
NOTE = r"""
#include <stdio.h>
#include <stdlib.h>
static void note(const char* word) {
  FILE* file = fopen(getenv("ORCLINK_TEST_NOTES"), "a");
  fputs(word, file);
  fputc(' ', file);
  fclose(file);
}
"""

# call_python("name") calls a global function that takes no arguments.
CALL_PYTHON = r"""
#include <string.h>
static void call_python(const char* name) {
  TVMFFIByteArray key = {name, strlen(name)};
  TVMFFIObjectHandle function;
  TVMFFIAny result = {0};
  TVMFFIFunctionGetGlobal(&key, &function);
  TVMFFIFunctionCall(function, 0, 0, &result);
  TVMFFIObjectDecRef(function);
}
"""


class Notes:
    """The Python end of `NOTE`."""

    def __init__(self, folder):
        self._path = folder / "notes"
        self._path.write_text("")
        os.environ["ORCLINK_TEST_NOTES"] = str(self._path)

    def add(self, word):
        with self._path.open("a") as file:
            file.write(f"{word} ")

    def peek(self):
        return self._path.read_text()

    def take(self):
        """The words noted since the last call."""
        words = self._path.read_text().split()
        self._path.write_text("")
        return " ".join(words)


def reuse_freed_memory(load):
    """Load filler over whatever was just freed, so that a stale pointer does not work by luck."""
    filler = c("""
        // Bytes of 0xff are an invalid instruction on x86-64 and on AArch64.
        __asm__(".pushsection .text; .fill 16384, 1, 0xff; .popsection");
        char junk[16384] = {[0 ... 16383] = 0x5a};
        EXPORT(get) { return junk[ARG(0)]; }
    """)
    modules = [load(filler, keep=False) for _ in range(16)]
    assert all(module.get(0) == 0x5A for module in modules), "the filler is damaged"
    return modules


def context_of(module):
    """What `__tvm_ffi__library_ctx` must hold: the C++ object, whose vtable precedes the handle."""
    return module.__chandle__() - 8
