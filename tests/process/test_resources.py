"""The loader shares descriptors and address space with a program that knows nothing of it."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import c, shared

pytestmark = pytest.mark.fresh_process

COUNTER = "static int n = 41; EXPORT(run) { return ++n; }"


def test_closing_all_descriptors_during_other_loads_is_harmless(load):
    """While two constructors are busy, the program closes them all. Its next files are its own."""
    gate = shared([c("""
        #include <unistd.h>
        _Atomic int arrived, opened;
        void wait_at_gate(void) {
          arrived++;
          for (int i = 0; i < 1000 && !opened; i++) usleep(1000);
        }
    """)])  # fmt: skip
    arrived, opened = (ctypes.c_int.in_dll(ctypes.CDLL(gate), n) for n in ("arrived", "opened"))
    slow = c("void wait_at_gate(); __attribute__((constructor)) void init() { wait_at_gate(); }")
    counter = c(COUNTER)
    with ThreadPoolExecutor(2) as pool:
        for count in 1, 2:
            pending = pool.submit(load, slow, libraries=[gate])
            while arrived.value < count and not pending.done():
                time.sleep(0.001)
        os.closerange(3, 1024)
        own = [os.memfd_create("own") for _ in range(8)]
        module = load(counter)
        opened.value = 1
    assert [os.fstat(file).st_size for file in own] == [0] * 8
    assert all("memfd:own" in os.readlink(f"/proc/self/fd/{file}") for file in own)
    assert (arrived.value, module.run()) == (2, 42)


@pytest.mark.x86_64
@pytest.mark.parametrize("megabytes", [1900, 2100, 3072, 5000])
def test_small_modules_load_after_one_with_gigabytes_of_data(load, megabytes):
    """Its untouched array costs only address space, and is no concern of later loads."""
    source = f"static char space[{megabytes}L << 20]; EXPORT(touch) {{ return ++space[ARG(0)]; }}"
    large = load(c(source, "-O2 -fPIC -mcmodel=medium"), keep=False)
    small = [load(c(COUNTER), keep=False) for _ in range(20)]
    assert large.touch((megabytes << 20) - 1) == 1
    del large
    small += [load(c(COUNTER), keep=False) for _ in range(20)]
    assert [module.run() for module in small] == [42] * 40
