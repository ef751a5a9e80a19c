"""Interleaved timing, and the row that every benchmark reports."""

from __future__ import annotations

import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

# "No slower" allows for this: two runs of the same machine code differ by about as much.
WITHIN_NOISE = 0.95
UPSTREAM = "upstream"
PRELINKED = "prelinked .so"

# Every program that is timed in a new process starts with this.
PREAMBLE = """
import json, sys, time
import tvm_ffi

def kilobytes(field, file="status"):
    return int(open("/proc/self/" + file).read().split("\\n" + field + ":")[1].split()[0])
"""


@dataclass(frozen=True)
class Row:
    """Our cost beside a peer's, from the same run. Lower is better for both."""

    measure: str
    unit: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None  # The least ratio that will do.

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def met(self) -> bool | None:
        return None if self.target is None else self.ratio >= self.target


def median_microseconds(
    jobs: Mapping[str, Callable[[], object]], rounds: int, repeats: int = 1
) -> dict[str, float]:
    """Each job's median time. In each round the jobs take turns, each running `repeats` times.

    The last result of a turn is dropped outside the timing.
    """
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            for _ in range(repeats):
                result = job()
            samples[name].append((time.perf_counter() - start) / repeats)
            del result
    return {name: 1e6 * statistics.median(times) for name, times in samples.items()}


def python_command(program: str, preamble: str = PREAMBLE) -> list[str]:
    return [sys.executable, "-c", preamble + program]


def medians_of_new_processes(
    programs: Mapping[str, str], rounds: int, preamble: str = PREAMBLE
) -> dict[str, list[float]]:
    """The programs take turns. Each prints a JSON list of figures, and gets their medians."""
    runs: dict[str, list[list[float]]] = {name: [] for name in programs}
    for _ in range(rounds):
        for name, program in programs.items():
            output = subprocess.check_output(python_command(program, preamble))
            runs[name].append(json.loads(output))
    return {
        name: [statistics.median(column) for column in zip(*figures, strict=True)]
        for name, figures in runs.items()
    }


def run_suite(name: str) -> list[Row]:
    """The rows of one module of this package."""
    return list(importlib.import_module(f"{__package__}.{name}").measure())
