"""A new process imports the loader, loads a cache of kernels and holds them."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from .harness import PRELINKED, UPSTREAM, Row, medians_of_new_processes
from .workloads import OUT, SAMPLES, cute_runtime, link_shared

TARGETS = {300: 1.6, 1: None}
ROUNDS = 61  # With 21, the ratio for 300 kernels moves by a quarter between runs.
# Each contender ends with a `load` that takes a kernel's path without its suffix.
LOADERS = {
    "ours": """
import orclink
load = lambda stem: orclink.load(stem + ".o", libraries=runtime)
""",
    PRELINKED: """
load = lambda stem: tvm_ffi.load_module(stem + ".so")
""",
    UPSTREAM: """
import tvm_ffi_orcjit
for library in runtime:
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
session = tvm_ffi_orcjit.default_session()
load = lambda stem: session.load_module(stem + ".o")
""",
}
# A process that runs CuTe's kernels has its runtime open. That takes longer than all that is timed.
PROGRAM = """
import ctypes
runtime, stems = {runtime!r}, {stems!r}
for library in runtime:
    ctypes.CDLL(library)
start = time.perf_counter()
{loader}
held = [load(stem).add_one for stem in stems]
print(json.dumps([1e3 * (time.perf_counter() - start)]))
"""


def write_cache(count: int, runtime: list[str]) -> list[str]:
    """Separate files, since opening one .so again would cost nothing."""
    folder = OUT / "kernel-cache"
    folder.mkdir(exist_ok=True)
    kernel = SAMPLES / "cute_kernel.o"
    shared = link_shared(kernel, *runtime, stem="cute_kernel_with_runtime")
    stems = [str(folder / str(number)) for number in range(count)]
    for stem in stems:
        shutil.copy(kernel, stem + ".o")
        shutil.copy(shared, stem + ".so")
    return stems


def measure() -> Iterator[Row]:
    runtime = cute_runtime()
    stems = write_cache(max(TARGETS), runtime)
    for count, target in TARGETS.items():
        programs = {
            name: PROGRAM.format(runtime=runtime, stems=stems[:count], loader=loader)
            for name, loader in LOADERS.items()
        }
        times = medians_of_new_processes(programs, ROUNDS)
        what = f"import, then {count} x cute_kernel.o"
        yield Row(what, "ms", times["ours"][0], PRELINKED, times[PRELINKED][0], target)
        yield Row(what, "ms", times["ours"][0], UPSTREAM, times[UPSTREAM][0])
