"""Pages, handles and files over a module's life."""

import ctypes
import os
import tempfile
from ctypes import wintypes
from pathlib import Path

import orclink
import pytest
from kit import SAMPLES, c, cxx, placed
from kit.checks import footprint
from kit.process import MB

KERNEL32 = ctypes.WinDLL("kernel32")
THIS_PROCESS = wintypes.HANDLE(-1)
COMMITTED, READ_WRITE, EXECUTE_READ, WRITE_AND_EXECUTE = 0x1000, 0x04, 0x20, 0xC0


class Run(ctypes.Structure):
    """MEMORY_BASIC_INFORMATION"""

    _fields_ = (
        *((name, ctypes.c_size_t) for name in ("start", "base", "unused", "size")),
        *((name, wintypes.DWORD) for name in ("state", "protection", "kind")),
    )


def run_at(address):
    run = Run()
    found = KERNEL32.VirtualQuery(ctypes.c_void_p(address), ctypes.byref(run), ctypes.sizeof(run))
    return run if found else None


def committed_runs():
    address = 0
    while run := run_at(address):
        address = run.start + run.size
        if run.state == COMMITTED:
            yield run


def memory():
    """The working set, and all committed pages."""
    counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
    assert KERNEL32.K32GetProcessMemoryInfo(THIS_PROCESS, counters, ctypes.sizeof(counters))
    assert counters[2] > MB
    return counters[2], sum(run.size for run in committed_runs())


def test_no_page_is_writable_and_executable():
    source = """
        int variable;
        const int constant = 1;
        static int start() { return variable = ((int (*)())HOOK)(); }
        static int started = start();
        EXPORT(place) { return ARG(0) == 0 ? (int64_t)&start : (int64_t)&variable; }
    """

    def writable_code():
        return {run.start for run in committed_runs() if run.protection & WRITE_AND_EXECUTE}

    during = []
    hook = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: during.append(writable_code()) or 0)
    before = writable_code()  # ctypes has such pages.
    module = orclink.load(cxx('extern "C" int HOOK();' + source), symbols={"HOOK": hook})
    assert during == [before] == [writable_code()]
    assert [run_at(module.place(n)).protection for n in (0, 1)] == [EXECUTE_READ, READ_WRITE]


def test_mmap_copies_so_the_file_is_not_held(tmp_path):
    code = c("const char table[4 << 20] = {[999999] = 9}; EXPORT(get) { return table[ARG(0)]; }")
    path = placed(code, tmp_path / "weights.obj")
    module = orclink.load(path, mmap=True)
    path.write_bytes(b"")
    assert module.get(999_999) == 9


NO_LIBRARY = "-O2 -D_LIBCPP_NO_AUTO_LINK"  # Reading libc++.lib would be most of each load.
STATEFUL = """
    static struct Held { int* n = new int(3); ~Held() { delete n; } } held;
    EXPORT(run) { try { throw *held.n; } catch (int x) { return x; } }
"""


@pytest.mark.parametrize("kind", ["TVM kernel", "C++"])
def test_ten_thousand_loads_and_drops_leave_memory_flat(kind):
    image = (
        cxx(STATEFUL, NO_LIBRARY) if kind == "C++" else SAMPLES / "tvm_matmul.obj"
    ).read_bytes()

    def cycle(count):
        for _ in range(count):
            module = orclink.load(image, keep_module_alive=False)
            assert module.run() == 3 if kind == "C++" else module.matmul

    cycle(500)
    held, before = footprint(), memory()
    cycle(10_000)
    assert footprint() == held
    assert all(now - then < MB / 2 for now, then in zip(memory(), before, strict=True))


def test_thread_locals_leave_no_file_behind():
    def files():
        return set(Path(tempfile.gettempdir(), "orclink").glob(f"thread-locals-{os.getpid()}-*"))

    code = c("__thread int n = 4; EXPORT(run) { return ++n; }")
    modules = [orclink.load(code, keep_module_alive=False)]
    before = files()
    for _ in range(100):
        assert orclink.load(code, keep_module_alive=False).run() == 5
    modules.append(orclink.load(code, keep_module_alive=False))
    assert len(files() - before) == 1
