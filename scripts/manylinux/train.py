"""Runs an instrumented orclink on usual loads, so that GCC can lay its code out for them.

Usage: train.py COMPILER, where COMPILER is the g++ that built it.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import orclink
import tvm_ffi.libinfo

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/samples"
KERNELS = ["tvm_matmul.o", "tvm_parallel_add.o", "tvm_workspace_exp.o", "cute_host.o"]


def run_compiler(*arguments: object, source: str = "") -> str:
    command = [sys.argv[1], *map(str, arguments)]
    return subprocess.check_output(command, input=source, text=True).strip()


def repeat_load(count: int, objects: str | list[str], libraries: list[str] | None = None) -> None:
    for turn in range(count):
        keep = False if turn % 2 else None
        module = orclink.load(objects, libraries=libraries or (), keep_module_alive=keep)
        module.implements_function("main")


def main(folder: Path) -> None:
    for kernel in KERNELS:
        repeat_load(2000, str(SAMPLES / kernel))

    # A GPU kernel, with a library of empty functions in place of its runtime.
    kernel, runtime = str(SAMPLES / "cute_kernel.o"), str(folder / "libruntime.so")
    names = [row["name"] for row in orclink.inspect(kernel)["imports"] if not row["library"]]
    source = "".join(f'extern "C" void {name}() {{}}' for name in names)
    run_compiler("-shared", "-fPIC", "-xc++", "-", "-o", runtime, source=source)
    repeat_load(4000, kernel, [runtime, tvm_ffi.libinfo.find_libtvm_ffi()])

    cxx, source_file = str(folder / "kernel.o"), ROOT / "benchmarks/sources/large_kernel.cc"
    headers = [tvm_ffi.libinfo.find_include_path(), tvm_ffi.libinfo.find_dlpack_include_path()]
    run_compiler("-c", "-fPIC", "-O1", *(f"-I{path}" for path in headers), source_file, "-o", cxx)
    repeat_load(500, cxx)
    repeat_load(20, [cxx, run_compiler("-print-file-name=libstdc++.a")])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
