"""A segfault inside loaded code: the trace on standard error, and a core file."""

import ctypes
import os
import re
import signal
import subprocess
import sys

import pytest
from kit import c, placed, require, run
from kit.loaders import is_control, loadable

KERNEL = """
#include <string.h>
#define FRAME __attribute__((noinline, noclone))
FRAME static int store(volatile int* cell) { return *cell = 1; }
FRAME static int fill(char* cells, long size) { return memset(cells, 1, size) == 0; }
FRAME int middle(long size) { return (size ? fill((char*)8, size) : store((int*)size)) + 1; }
EXPORT(crash) { return middle(ARG(0)) + 1; }
"""
CRASH = "import orclink; orclink.load({path!r}, name={name!r}).crash({size})"
BANNER = "Segfault encountered"


def crash(program, **environment):
    """What it prints as SIGSEGV kills it."""
    done = subprocess.run(
        ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", sys.executable, "-c", program],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
        timeout=100,
    )
    assert done.returncode == -signal.SIGSEGV, done.stderr
    return done.stderr


def kernel_program(size=0, name="my-kernel"):
    return CRASH.format(path=str(c(KERNEL)), name=name, size=size)


@pytest.mark.parametrize(("size", "innermost"), [(0, "store"), (4096, "fill")])
def test_trace_names_each_loaded_frame(load, size, innermost):
    path = str(loadable(load, c(KERNEL)))
    trace = crash(f"import orclink, tvm_ffi; tvm_ffi.load_module({path!r}).crash({size})")
    names = re.findall(r", in (store|fill|middle|__tvm_ffi_crash)\b", trace)
    assert names == [innermost, "middle", "__tvm_ffi_crash"] and BANNER in trace
    assert is_control(load) or f'File "<{path}>"' in trace


def test_a_name_stays_on_its_line():
    trace = crash(kernel_program(name="two\nlines" + "x" * 5000))
    assert len(re.findall(r'^  File "<two\?linesx+>", line 0, in \w+$', trace, re.M)) == 3


def test_it_can_be_switched_off():
    trace = crash(kernel_program(), ORCLINK_CRASH_TRACE="0")
    assert BANNER in trace and "middle" not in trace


def test_a_crash_elsewhere_prints_nothing_more():
    trace = crash("import ctypes, orclink; ctypes.string_at(8)")
    assert trace.startswith("!!!!!!! " + BANNER)


def test_faulthandler_may_go_in_front():
    trace = crash("import orclink, faulthandler; faulthandler.enable(); " + kernel_program())
    assert trace.index("Fatal Python error") < trace.index("in middle") < trace.index(BANNER)


def segfault_handler():
    action = (ctypes.c_void_p * 32)()
    assert ctypes.CDLL(None).sigaction(signal.SIGSEGV, None, action) == 0
    return action[0]


@pytest.mark.fresh_process
@pytest.mark.parametrize("handler", [signal.SIG_DFL, print], ids=["default", "the host's"])
def test_any_other_handler_is_left_alone(handler):
    assert "orclink" not in sys.modules
    signal.signal(signal.SIGSEGV, handler)
    before = segfault_handler()
    import orclink

    assert orclink.load(c("EXPORT(one) { return 1; }")).one() == 1
    assert segfault_handler() == before


def test_gdb_names_loaded_functions_in_a_core_file(tmp_path):
    """gdb writes the core file, since the kernel may be set to send it elsewhere."""
    runtime = c("__attribute__((noinline)) int call(int (*f)(long)) { return f(4096) + 1; }")
    kernel = c(KERNEL + "int call(int (*)(long)); EXPORT(enter) { return call(middle) + 1; }")
    idle = c("int idle(void) { return 1; }")
    program = placed(
        f"""import orclink
idle, runtime = orclink.load({str(idle)!r}), orclink.load({str(runtime)!r})
orclink.load([{str(kernel)!r}, {str(idle)!r}], libraries=[runtime]).enter()
""".encode(),
        tmp_path / "crash.py",
    )
    gdb = [require("gdb"), "-batch", "-nx", "-iex=set debug-file-directory", sys.executable]
    no_jit_interface = {**os.environ, "ORCLINK_DEBUG": "0"}  # As when it is not traced.
    run([*gdb, f"-ex=run {program}", "-ex=gcore core"], cwd=tmp_path, env=no_jit_interface)
    assert " in middle (" not in run([*gdb, "core", "-ex=bt"], cwd=tmp_path)

    script = run(["orclink", "config", "--gdb-script"]).strip()
    commands = ["-ex=bt", "-ex=orclink-symbols all", "-ex=info functions ^idle$"]
    output = run([*gdb, "core", "-x", script, *commands], cwd=tmp_path)
    frames = " ".join(re.findall(r"^#\d+ +\w+ in (\S+)", output, re.M))
    assert "fill middle call __tvm_ffi_enter orclink::" in frames
    assert len(re.findall(r"^0x\w+ +idle$", output, re.M)) == 2
