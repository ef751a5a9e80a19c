"""Once loaded, a module should cost what the same object costs as a .so."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import orclink
import tvm_ffi

from .harness import WITHIN_NOISE, Row, median_microseconds
from .workloads import SAMPLES, compile_object, link_shared

Job = Callable[[], object]
TLS_MODELS = {
    "general dynamic": ["-ftls-model=global-dynamic"],
    "initial exec": ["-ftls-model=initial-exec"],
    "descriptors": ["-mtls-dialect=gnu2"],
}


def compare(what: str, path: Path, job: Callable[[tvm_ffi.Module], Job], repeats: int) -> Row:
    shared = link_shared(path, stem=what.replace(" ", "_"))
    jobs = {"ours": job(orclink.load(path)), "so": job(tvm_ffi.load_module(shared))}
    times = median_microseconds(jobs, rounds=101, repeats=repeats)
    return Row(what, "us", times["ours"], "prelinked .so", times["so"], WITHIN_NOISE)


def aligned_matrix() -> tvm_ffi.Tensor:
    """TVM's kernels check for 64-byte alignment."""
    storage = np.ones(128 * 128 + 16, "float32")
    skip = -storage.ctypes.data % 64 // 4
    return tvm_ffi.from_dlpack(storage[skip : skip + 128 * 128].reshape(128, 128))


def measure() -> Iterator[Row]:
    matmul, matrices = SAMPLES / "tvm_matmul.o", [aligned_matrix() for _ in range(3)]
    yield compare("get_function, hit", matmul, lambda m: partial(m.get_function, "matmul"), 1000)
    # get_function would spend its time raising AttributeError.
    miss = tvm_ffi.get_global_func("ffi.ModuleGetFunction")
    yield compare("get_function, miss", matmul, lambda m: partial(miss, m, "absent", False), 1000)
    yield compare("matmul's run time", matmul, lambda m: partial(m.matmul, *matrices), 5)
    yield compare("an empty call", compile_object("tiny_kernel.cc", "-O2"), lambda m: m.run, 5000)
    # Or each linker's placing of the loop within a cache line would decide, by up to 15%.
    common = ["-O2", "-DSTORAGE=thread_local", "-falign-functions=64"]
    for model, flags in TLS_MODELS.items():
        path = compile_object("tiny_kernel.cc", *common, *flags)
        what = f"100,000 thread-local uses, {model}"
        yield compare(what, path, lambda m: partial(m.run, 100_000), 1)
