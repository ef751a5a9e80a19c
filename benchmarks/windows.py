"""Load, look up and drop on Windows. From Linux: scripts/wine-python -m benchmarks.windows"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import orclink
import tvm  # noqa: F401  Upstream needs its runtime in the process.
import tvm_ffi_orcjit

from .harness import Row, median_microseconds

SAMPLES = Path(__file__).parents[1] / "tests" / "samples"
KERNELS = {
    "matmul": "matmul",
    "parallel_add": "add",
    "half_casts": "f32_to_f16",
    "callback": "notify",
}


def time_loads(kernel: str, function: str) -> Row:
    path, session = str(SAMPLES / f"tvm_{kernel}.obj"), tvm_ffi_orcjit.default_session()

    def with_orclink() -> None:
        orclink.load(path).get_function(function)

    def with_upstream() -> None:
        session.load_module(path).get_function(function)

    times = median_microseconds({"ours": with_orclink, "upstream": with_upstream}, 21, repeats=10)
    return Row(f"load TVM {kernel}", "us", times["ours"], "upstream", times["upstream"], 3.0)


def measure() -> Iterator[Row]:
    for kernel, function in KERNELS.items():
        yield time_loads(kernel, function)


if __name__ == "__main__":
    for row in measure():
        verdict = f"{row.ratio:.1f}x, target {row.target:g}x {'met' if row.met else 'MISSED'}"
        print(f"{row.measure:24}{row.ours:6.0f} us   upstream {row.theirs:6.0f} us   {verdict}")
