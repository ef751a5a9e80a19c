"""liborclink and liborclink_core each hold a copy of the loader, and a process may use both."""

import ctypes

import orclink
import pytest
from kit import c, require_package

pytestmark = pytest.mark.fresh_process

AT_EXIT = """
    #include <stdlib.h>
    int handler_has_run;
    static void handler(void) { handler_has_run = 1; }
    __attribute__((constructor)) static void start(void) { atexit(handler); }
"""


def test_unloads_by_one_run_no_exit_handler_of_the_other():
    path = c(AT_EXIT)
    core = ctypes.CDLL(require_package("orclink") / "lib" / "liborclink_core.so")
    core.orclink_open.restype = core.orclink_symbol.restype = ctypes.c_void_p
    source = (ctypes.c_char_p * 4)(bytes(path))  # An orclink_input with only a path.
    image = ctypes.c_void_p(core.orclink_open(source, ctypes.c_size_t(1), None))
    has_run = ctypes.c_int.from_address(core.orclink_symbol(image, b"handler_has_run"))
    # Enough for their entries to be taken out of the C library's list.
    for _ in range(600):
        orclink.load(path, keep_module_alive=False)
    assert has_run.value == 0
