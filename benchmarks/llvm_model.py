"""Time the LLVM module on a whole model, against TVM's own JIT and llvmlite."""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import orclink_llvm
import tvm
from tvm import relax

from .attention_model import INPUT_SHAPE, attention_model
from .harness import Row, median_microseconds
from .llvm_module import UNOPTIMIZED, llvmlite_engine, start_llvmlite

ROUNDS = 7
CLOSE_ROUNDS = 31  # Text and bitcode differ only in their reading, a fifth of the time.
RUN_ROUNDS = 101  # With 21, the same code differs from itself by up to 5%.


def call_without_arguments(module: tvm.runtime.Module, names: list[str]) -> object:
    """Each kernel is compiled and entered, and its wrapper then refuses the call."""
    for name in names:
        try:
            module[name]()
        except TypeError:
            continue
        raise AssertionError(f"{name} took no arguments")
    return module


def time_compiles(path: Path, names: list[str]) -> Iterator[Row]:
    """From a file of IR to every kernel found."""
    ir, folder = path.read_text(), path.parent
    cache = folder / "cache"

    def with_ours(file: Path, cache_dir: Path | None = None, threads: int | None = None) -> object:
        module = orclink_llvm.load(file, cache_dir=cache_dir, threads=threads)
        return [module[name] for name in names]

    def with_tvm() -> object:
        module = tvm.runtime.load_module(str(path))
        return [module[name] for name in names]

    def with_llvmlite() -> object:
        engine = llvmlite_engine(path.read_text())
        assert all(engine.get_function_address(f"__tvm_ffi_{name}") for name in names)
        return engine

    # In each round the first kernel checks for another number of arguments.
    check = "icmp eq i32 %num_args, "
    assert check in ir
    edits = [folder / f"edit{number}.ll" for number in range(ROUNDS)]
    for digit, edit in enumerate(edits, 1):
        edit.write_text(ir.replace(check, f"{check}{digit}", 1))
    unseen = iter(edits)

    with_ours(path, cache_dir=cache)
    jobs: dict[str, Callable[[], object]] = {
        "tvm": with_tvm,
        "llvmlite": with_llvmlite,
        "cold": partial(with_ours, path),
        "one thread": partial(with_ours, path, threads=1),
        "one kernel changed": lambda: with_ours(next(unseen), cache_dir=cache),
        "warm cache": partial(with_ours, path, cache_dir=cache),
        "lazy": lambda: call_without_arguments(orclink_llvm.load(path, lazy=True), ["matmul"]),
    }
    ms = {name: us / 1000 for name, us in median_microseconds(jobs, ROUNDS).items()}
    title = "Model's IR to all kernels"
    yield Row(title, "ms", ms["cold"], "TVM's JIT", ms["tvm"], 3.2)
    yield Row(title, "ms", ms["cold"], "llvmlite", ms["llvmlite"], 1)
    forms = {form: partial(with_ours, path.with_suffix(form)) for form in (".bc", ".ll")}
    bitcode, text = (us / 1000 for us in median_microseconds(forms, CLOSE_ROUNDS).values())
    yield Row(f"{title}, bitcode", "ms", bitcode, "from text", text, 1)
    for case in ("one thread", "one kernel changed", "warm cache"):
        target = 50 if case == "warm cache" else None
        yield Row(f"{title}, {case}", "ms", ms[case], "TVM's JIT", ms["tvm"], target)
    yield Row("Model's IR to one call, lazy", "ms", ms["lazy"], "TVM's JIT", ms["tvm"], 10)


def time_lazy_calls(path: Path, names: list[str]) -> Row:
    """In CPU time, since the eager compile has more threads to use."""
    samples: dict[bool, list[float]] = {True: [], False: []}
    for _ in range(ROUNDS):
        for lazy, times in samples.items():
            start = time.process_time()
            call_without_arguments(orclink_llvm.load(path, lazy=lazy), names)
            times.append(1000 * (time.process_time() - start))
    lazily, eagerly = map(statistics.median, samples.values())
    return Row("Calling every kernel, lazy, CPU time", "ms", lazily, "eager", eagerly, 1 / 1.3)


def time_serial_share(path: Path) -> Row:
    """On one thread: the time before the first part and after the last, beside the whole."""
    serial, whole = [], []
    marks: list[float] = []
    for _ in range(ROUNDS):
        marks[:] = [time.perf_counter()]
        orclink_llvm.load(path, threads=1, progress=lambda *_: marks.append(time.perf_counter()))[
            "add"
        ]
        whole.append(1000 * (time.perf_counter() - marks[0]))
        serial.append(whole[-1] - 1000 * (marks[-1] - marks[1]))
    medians = statistics.median(serial), statistics.median(whole)
    return Row(
        "Model's compile outside the parts", "ms", medians[0], "all, on one thread", medians[1]
    )


def time_inference(program: tvm.runtime.Module, path: Path) -> Iterator[Row]:
    """One program and one copy of the weights, over each compiler's kernels."""
    values = tvm.runtime.tensor(np.random.default_rng(0).random(INPUT_SHAPE, dtype="float32"))
    target = tvm.target.Target({"kind": "llvm", **UNOPTIMIZED})
    unoptimized = tvm.compile(attention_model(), target=target).mod.imports[0].inspect_source("ll")
    modules = {
        "tvm": program.imports[0],
        "": orclink_llvm.load(path),
        ", our passes": orclink_llvm.load(unoptimized, opt_level=3),
    }
    jobs = {}
    for name, kernels in modules.items():
        program.clear_imports()
        program.import_module(kernels)
        # The machine looks its kernels up as it is made.
        jobs[name] = partial(relax.VirtualMachine(program, tvm.cpu())["main"], values)
        np.testing.assert_allclose(jobs[name]().numpy(), jobs["tvm"]().numpy(), atol=1e-5)
    ms = {name: us / 1000 for name, us in median_microseconds(jobs, RUN_ROUNDS).items()}
    theirs = ms.pop("tvm")
    for case, ours in ms.items():
        yield Row(f"Model's run time{case}", "ms", ours, "TVM's JIT", theirs, 0.97)


def measure() -> Iterator[Row]:
    start_llvmlite()
    program = tvm.compile(attention_model(), target="llvm").mod
    kernels = program.imports[0]
    names = [symbol.removeprefix("__tvm_ffi_") for symbol in kernels["get_func_names"]()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.ll")
        path.write_text(kernels.inspect_source("ll"))
        kernels.write_to_file(str(path.with_suffix(".bc")))
        yield from time_compiles(path, names)
        yield time_lazy_calls(path, names)
        yield time_serial_share(path)
        yield from time_inference(program, path)
