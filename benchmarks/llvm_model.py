"""Time the LLVM module on a whole model, against TVM's own JIT and llvmlite."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import llvmlite.binding as llvmlite
import numpy as np
import orclink_llvm
import tvm
from tvm import relax

from .attention_model import INPUT_SHAPE, attention_model
from .harness import Row, median_microseconds
from .llvm_module import start_llvmlite

ROUNDS = 5
RUN_ROUNDS = 101  # With 21, the same code differs from itself by up to 5%.


def time_compiles(ir: str, names: list[str], folder: Path) -> Iterator[Row]:
    """From a file of IR to every kernel found."""
    path, cache = folder / "model.ll", folder / "cache"
    path.write_text(ir)

    def with_ours(file: Path, cache_dir: Path | None = None, threads: int | None = None) -> object:
        module = orclink_llvm.load(file, cache_dir=cache_dir, threads=threads)
        return [module[name] for name in names]

    def with_tvm() -> object:
        module = tvm.runtime.load_module(str(path))
        return [module[name] for name in names]

    def with_llvmlite() -> object:
        """With no pass pipeline, which is its fastest way, since the IR is already optimised."""
        module = llvmlite.parse_assembly(path.read_text())
        module.verify()
        machine = llvmlite.Target.from_default_triple().create_target_machine(opt=2, jit=True)
        engine = llvmlite.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        assert all(engine.get_function_address(f"__tvm_ffi_{name}") for name in names)
        return engine

    # In each round the first kernel checks for another number of arguments.
    check = "icmp eq i32 %num_args, "
    assert check in ir
    edits = [folder / f"edit{number}.ll" for number in range(ROUNDS)]
    for digit, edit in enumerate(edits, 1):
        edit.write_text(ir.replace(check, f"{check}{digit}", 1))
    unseen = iter(edits)

    orclink_llvm.load(path).write_to_file(str(folder / "model.bc"))
    with_ours(path, cache_dir=cache)
    jobs: dict[str, Callable[[], object]] = {
        "tvm": with_tvm,
        "llvmlite": with_llvmlite,
        "cold": partial(with_ours, path),
        "one thread": partial(with_ours, path, threads=1),
        "bitcode": partial(with_ours, folder / "model.bc"),
        "one kernel changed": lambda: with_ours(next(unseen), cache_dir=cache),
        "warm cache": partial(with_ours, path, cache_dir=cache),
    }
    ms = {name: us / 1000 for name, us in median_microseconds(jobs, ROUNDS).items()}
    title = "Model's IR to all kernels"
    yield Row(title, "ms", ms["cold"], "TVM's JIT", ms["tvm"], 1.5)
    yield Row(title, "ms", ms["cold"], "llvmlite", ms["llvmlite"], 1)
    for case in ("one thread", "bitcode", "one kernel changed", "warm cache"):
        target = 50 if case == "warm cache" else None
        yield Row(f"{title}, {case}", "ms", ms[case], "TVM's JIT", ms["tvm"], target)


def time_inference(program: tvm.runtime.Module, ir: str) -> Row:
    """One program and one copy of the weights, over each compiler's kernels."""
    values = tvm.runtime.tensor(np.random.default_rng(0).random(INPUT_SHAPE, dtype="float32"))
    runs = {}
    for name, kernels in {"tvm": program.imports[0], "ours": orclink_llvm.load(ir)}.items():
        program.clear_imports()
        program.import_module(kernels)
        # The machine looks its kernels up as it is made.
        runs[name] = partial(relax.VirtualMachine(program, tvm.cpu())["main"], values), kernels
    jobs = {name: run for name, (run, _) in runs.items()}
    np.testing.assert_allclose(jobs["ours"]().numpy(), jobs["tvm"]().numpy(), atol=1e-5)
    us = median_microseconds(jobs, RUN_ROUNDS)
    return Row("Model's run time", "ms", us["ours"] / 1000, "TVM's JIT", us["tvm"] / 1000, 0.97)


def measure() -> Iterator[Row]:
    start_llvmlite()
    program = tvm.compile(attention_model(), target="llvm").mod
    kernels = program.imports[0]
    ir = kernels.inspect_source("ll")
    names = [symbol.removeprefix("__tvm_ffi_") for symbol in kernels["get_func_names"]()]
    with tempfile.TemporaryDirectory() as folder:
        yield from time_compiles(ir, names, Path(folder))
    yield time_inference(program, ir)
