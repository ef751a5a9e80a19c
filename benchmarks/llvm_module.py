"""Time the LLVM module against llvmlite and TVM's own JIT, on TVM's IR."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import llvmlite.binding as llvmlite
import numpy as np
import orclink_llvm
import tvm
import tvm_ffi
from tvm import te
from tvm.s_tir import Schedule

from .harness import WITHIN_NOISE, Row, median_microseconds

ROUNDS = 9


@dataclass
class Kernel:
    name: str
    built: Any  # TVM's module
    ir: str
    inputs: list[Any]
    expected: np.ndarray


def build_kernels() -> list[Kernel]:
    def schedule(name: str, tensors: list[Any]) -> tuple[Schedule, Any]:
        function = te.create_prim_func(tensors).with_attr("global_symbol", name)
        plan = Schedule(tvm.IRModule({name: function}))
        plan.work_on(name)
        return plan, plan.get_sblock("c")

    def finish(name: str, plan: Schedule, inputs: list[np.ndarray], expected: np.ndarray) -> Kernel:
        built = tvm.tirx.build(plan.mod, target="llvm")
        aligned = [tvm.runtime.tensor(values) for values in inputs]
        return Kernel(name, built, built.inspect_source("ll"), aligned, expected)

    x, y = np.random.default_rng(0).random((2, 128, 128), dtype="float32")
    a, b = (te.placeholder(x.shape, name=name) for name in "ab")
    add, block = schedule("add", [a, b, te.compute(x.shape, lambda i, j: a[i, j] + b[i, j], "c")])
    add.vectorize(add.split(add.get_loops(block)[1], [None, 8])[1])

    k = te.reduce_axis((0, 128), "k")
    c = te.compute(x.shape, lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "c")
    matmul, block = schedule("matmul", [a, b, c])
    (i0, i1), (j0, j1), (k0, k1) = (matmul.split(n, [None, 16]) for n in matmul.get_loops(block))
    matmul.reorder(i0, j0, k0, i1, k1, j1)
    matmul.vectorize(j1)
    matmul.decompose_reduction(block, k0)
    return [finish("add", add, [x, y], x + y), finish("matmul", matmul, [x, y], x @ y)]


def ours(kernel: Kernel, level: int, cache_dir: str | None = None) -> tvm_ffi.Function:
    return orclink_llvm.load(kernel.ir, opt_level=level, cache_dir=cache_dir)[kernel.name]


def with_llvmlite(kernel: Kernel, level: int) -> tvm_ffi.Function:
    """Parse, verify, generate code and link. Like ours, it does not optimise TVM's IR again."""
    module = llvmlite.parse_assembly(kernel.ir)
    module.verify()
    machine = llvmlite.Target.from_default_triple().create_target_machine(
        cpu=llvmlite.get_host_cpu_name(), opt=level, jit=True
    )
    engine = llvmlite.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    address = engine.get_function_address(f"__tvm_ffi_{kernel.name}")
    return tvm_ffi.Function.__from_extern_c__(address, keep_alive_object=engine)


def time_kernel(kernel: Kernel, cache_dir: str) -> Iterator[Row]:
    result = tvm.runtime.empty(kernel.expected.shape, "float32")

    def first_call(make: Callable[..., tvm_ffi.Function], *arguments: object) -> object:
        function = make(kernel, *arguments)
        function(*kernel.inputs, result)
        return function

    for level in range(4):
        jobs = {
            "cold": partial(first_call, ours, level),
            "llvmlite": partial(first_call, with_llvmlite, level),
        }
        if level == 2:
            jobs["warm"] = partial(first_call, ours, level, cache_dir)
        for job in jobs.values():  # Also fills the cache.
            result.copyfrom(np.zeros_like(kernel.expected))
            job()
            np.testing.assert_allclose(result.numpy(), kernel.expected, rtol=1e-4)
        ms = {name: us / 1000 for name, us in median_microseconds(jobs, ROUNDS).items()}
        title = f"IR to first call: {kernel.name}, O{level}"
        yield Row(title, "ms", ms["cold"], "llvmlite", ms["llvmlite"], 1)
        if "warm" in ms:
            yield Row(f"{title}, warm cache", "ms", ms["warm"], "llvmlite", ms["llvmlite"], 50)

    functions = {"ours": ours(kernel, 2), "tvm": kernel.built[kernel.name]}
    runs = {name: partial(call, *kernel.inputs, result) for name, call in functions.items()}
    us = median_microseconds(runs, 200 * ROUNDS)
    yield Row(f"{kernel.name}'s run time", "us", us["ours"], "TVM's JIT", us["tvm"], WITHIN_NOISE)


def start_llvmlite() -> None:
    llvmlite.initialize_native_target()
    llvmlite.initialize_native_asmprinter()
    ctypes.CDLL(tvm_ffi.libinfo.find_libtvm_ffi(), os.RTLD_GLOBAL)  # For llvmlite's linker.


def measure() -> Iterator[Row]:
    start_llvmlite()
    with tempfile.TemporaryDirectory() as cache_dir:
        for kernel in build_kernels():
            yield from time_kernel(kernel, cache_dir)
