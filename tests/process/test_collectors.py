"""A module's variables are roots for whatever scans the process for pointers."""

import os
import subprocess
import sys

import pytest
from kit import c, installed
from kit.loaders import is_control, loadable

# Where a module may keep its only pointers.
HOLDERS = {
    "zeroed data": "static void* volatile held[100];",
    "initialised data": "static void* volatile held[100] = {(void*)1};",
    "a common symbol": "__attribute__((common)) void* volatile held[100];",
    "the end of 100 MB": """
        static void* volatile all[100 << 17];
        #define held (all + (100 << 17) - 100)
    """,
}
COLLECTED = """
    #include <gc.h>
    static int freed[2];
    static void count(void* object, void* counter) { ++*(int*)counter; }
    EXPORT(fill) {
      GC_INIT();
      for (int i = 0; i < 100; i++) {
        GC_register_finalizer(held[i] = GC_malloc(64), count, &freed[0], 0, 0);
        GC_register_finalizer(GC_malloc(64), count, &freed[1], 0, 0);
      }
      return 0;
    }
    EXPORT(collect) { GC_gcollect(); GC_invoke_finalizers(); return freed[ARG(0)]; }
"""


@pytest.mark.fresh_process
@pytest.mark.parametrize("holder", HOLDERS)
def test_conservative_collector_frees_only_garbage(load, holder):
    module = load(c(HOLDERS[holder] + COLLECTED), libraries=[installed("libgc.so")], keep=True)
    module.fill()
    assert module.collect(0) == 0, "objects in use were freed"
    assert module.collect(1) > 50, "the collector did not run"


@pytest.mark.fresh_process
def test_collector_copes_with_modules_that_come_and_go(load):
    """It reads every page that it is told of, so none may be inaccessible."""
    libraries, small = [installed("libgc.so")], HOLDERS["zeroed data"] + COLLECTED
    first = load(c(small), libraries=libraries, keep=True)
    first.fill()
    sources = ["char space[300 << 20];", "const char table[2 << 20] = {1};", "__thread int n;"]
    others = [load(c(source), keep=False) for source in sources]
    later = load(c(small), libraries=libraries, keep=True)
    later.fill()
    while others:
        assert (first.collect(0), later.collect(0)) == (0, 0)
        del others[0]
    assert (first.collect(0), later.collect(0)) == (0, 0)


@pytest.mark.parametrize("holder", ["zeroed data", "the end of 100 MB"])
def test_leak_sanitizer_reports_only_what_is_lost(load, holder):
    source = """
        #include <stdlib.h>
        static void* volatile lost;
        EXPORT(fill) {
          for (int i = 0; i < 100; i++) held[i] = malloc(7001), lost = malloc(9001);
          return 0;
        }
    """
    file = loadable(load, c(HOLDERS[holder] + source))
    imports = "import tvm_ffi" if is_control(load) else "import tvm_ffi, orclink"
    program = f"{imports}; tvm_ffi.load_module({str(file)!r}).fill()"
    settings = {
        "LD_PRELOAD": str(installed("liblsan.so")),
        "LSAN_OPTIONS": "report_objects=1:symbolize=0:malloc_context_size=2",
    }
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | settings, capture_output=True
    )
    lost, held = (done.stderr.count(b"(%d bytes)" % size) for size in (9001, 7001))
    assert (lost > 50, held) == (True, 0), done.stderr[-300:]
