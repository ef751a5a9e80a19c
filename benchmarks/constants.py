"""One object with 200 MB of constants: in eight processes at once, and as a tar."""

from __future__ import annotations

import json
import statistics
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .harness import PRELINKED, Row, medians_of_new_processes, python_command
from .workloads import OUT, compile_object, link_shared

WEIGHT_BYTES = 200_000_000
PROCESSES = 8
WITHIN_TEN_PERCENT = 1 / 1.1
# `run` reads all the constants.
PROGRAM = """
{wait}
start = time.perf_counter()
module = {load}
module.run()
print(json.dumps([1e3 * (time.perf_counter() - start)]), flush=True)
{wait}
"""


def build_object() -> Path:
    weights = OUT / "weights.bin"
    np.random.default_rng(0).standard_normal(WEIGHT_BYTES // 4, "float32").tofile(weights)
    return compile_object("weights.cc", "-O2", f"-Wa,-I{OUT}")


def run_together(load: str) -> tuple[float, float]:
    """The processes' median time, and their PSS in all once each has its result."""
    command = python_command(PROGRAM.format(wait="print(flush=True); input()", load=load))
    with ExitStack() as stack:
        workers = [
            stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0))
            for _ in range(PROCESSES)
        ]
        pipes = [(each.stdin, each.stdout) for each in workers if each.stdin and each.stdout]
        for _, output in pipes:
            output.readline()
        for start, _ in pipes:
            start.write(b"\n")
        times = [json.loads(output.readline())[0] for _, output in pipes]
        rollups = [Path(f"/proc/{worker.pid}/smaps_rollup").read_text() for worker in workers]
        for finish, _ in pipes:
            finish.write(b"\n")
        for worker in workers:
            worker.wait()
    memory = sum(int(text.split("\nPss:")[1].split()[0]) for text in rollups)
    return statistics.median(times), memory / 1024


def measure() -> Iterator[Row]:
    path = build_object()
    ours = "__import__('orclink').load({!r}, mmap={})"
    loads = {
        "mmap=True": ours.format(str(path), True),
        "copied": ours.format(str(path), False),
        PRELINKED: f"tvm_ffi.load_module({str(link_shared(path))!r})",
    }
    runs = [{name: run_together(load) for name, load in loads.items()} for _ in range(15)]
    for index, (what, unit) in enumerate([("time", "ms"), ("PSS", "MB")]):
        medians = {name: statistics.median(run[name][index] for run in runs) for name in loads}
        for name, target in [("mmap=True", WITHIN_TEN_PERCENT), ("copied", None)]:
            label = f"{PROCESSES} x 200 MB of constants, {name}: {what}"
            yield Row(label, unit, medians[name], PRELINKED, medians[PRELINKED], target)

    with tarfile.open(OUT / "weights.tar", "w") as tar:
        tar.add(path, path.name)
    with tarfile.open(OUT / "weights.tar.gz", "w:gz", compresslevel=1) as tar:
        tar.add(path, path.name)
    loads |= {kind: ours.format(str(OUT / f"weights{kind}"), False) for kind in (".tar", ".tar.gz")}
    programs = {name: PROGRAM.format(wait="", load=load) for name, load in loads.items()}
    times = medians_of_new_processes(programs, rounds=5)
    (theirs,) = times.pop(PRELINKED)
    for name, (time,) in times.items():
        yield Row(f"200 MB of constants, {name}", "ms", time, PRELINKED, theirs)
