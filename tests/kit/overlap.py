"""Loads that overlap on demand."""

import contextlib
import threading

import tvm_ffi

from kit.compilers import c
from kit.probes import CALL_PYTHON

_PAUSES = """
    __attribute__((constructor)) static void init(void) { call_python("test.pause_load"); }
"""


@contextlib.contextmanager
def another_load_running():
    """Another thread stays in the middle of a load until the block ends."""
    import orclink

    code, paused, resume = c(CALL_PYTHON + _PAUSES), threading.Event(), threading.Event()

    def pause():
        paused.set()
        resume.wait()

    tvm_ffi.register_global_func("test.pause_load", pause, override=True)
    thread = threading.Thread(target=lambda: orclink.load(code, keep_module_alive=False))
    thread.start()
    try:
        assert paused.wait(60)
        yield
    finally:
        resume.set()
        thread.join()
