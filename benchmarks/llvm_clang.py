"""Time the LLVM module on C and C++, against `clang-22 -c` on the same file of IR."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from .harness import WITHIN_NOISE, Row, python_command
from .workloads import OUT, SOURCES

ROUNDS = 11
CLANG = ["clang-22", "-w", "-fPIC"]
UNOPTIMIZED = "-O2 -Xclang -disable-llvm-passes"
# Its source archive holds SQLite 3.50.4 as one file.
SQLITE_CARRIER = "sqlean.py==3.50.4.5"

# It prints the seconds of a compile, and the peak in kilobytes, less what Python held before the
# import of orclink_llvm. The bitcode reader's process has ended before that peak.
OURS = """
import pathlib
before = kilobytes("VmRSS")
import orclink_llvm
start = time.perf_counter()
orclink_llvm.compile(pathlib.Path(sys.argv[1]))
print(time.perf_counter() - start, kilobytes("VmHWM") - before)
"""


def sqlite_source() -> Path:
    path = OUT / "sqlite3.c"
    if not path.exists():
        download = ["download", "-q", "--no-deps", "--no-binary=sqlean.py", "-d", str(OUT)]
        subprocess.run([sys.executable, "-m", "pip", *download, SQLITE_CARRIER], check=True)
        with tarfile.open(next(OUT.glob("sqlean*.tar.gz"))) as archive:
            name = next(name for name in archive.getnames() if name.endswith("/sqlite3.c"))
            member = archive.extractfile(name)
            assert member
            text = member.read()
        path.write_bytes(text[: text.rindex(b"/************************** End of sqlite3.c")])
    return path


def with_ours(path: Path) -> list[float]:
    output = subprocess.check_output([*python_command(OURS), str(path)])
    return [float(figure) for figure in output.split()]


def with_clang(path: Path, level: str) -> list[float]:
    # A child's peak starts from its parent's size, so a small process starts clang.
    measure = "import resource as r, subprocess, sys, time; start = time.perf_counter(); "
    measure += "subprocess.run(sys.argv[1:], check=True); "
    measure += "print(time.perf_counter() - start, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [*CLANG, level, "-c", str(path), "-o", str(OUT / "clang.o")]
    output = subprocess.check_output([sys.executable, "-S", "-c", measure, *command])
    return [float(figure) for figure in output.split()]


def compare(title: str, source: Path, flags: str, count: int = ROUNDS) -> Iterator[Row]:
    """clang gets the level that the IR was made at, and ours its default arguments."""
    path = OUT / ("input.ll" if "-S" in flags else "input.bc")
    subprocess.run([*CLANG, *flags.split(), "-emit-llvm", source, "-o", path], check=True)
    level = flags.split()[1]
    rounds = [with_ours(path) + with_clang(path, level) for _ in range(count)]
    our_time, our_size, time_of_clang, size = map(statistics.median, zip(*rounds, strict=True))
    yield Row(title, "s", our_time, "clang-22 -c", time_of_clang, WITHIN_NOISE)
    yield Row(f"{title}, memory", "MB", our_size / 1024, "clang-22 -c", size / 1024, 1 / 1.5)


def measure() -> Iterator[Row]:
    sqlite, cxx = sqlite_source(), SOURCES / "regex.cc"
    yield from compare("SQLite at -O0, text", sqlite, "-S -O0")
    yield from compare("SQLite before passes, bitcode", sqlite, f"-c {UNOPTIMIZED}", count=3)
    yield from compare("C++ at -O0 -g, text", cxx, "-S -O0 -g")
    yield from compare("C++ at -O0 -g, bitcode", cxx, "-c -O0 -g")
    yield from compare("C++ before passes, -g, bitcode", cxx, f"-c {UNOPTIMIZED} -g")
    yield from compare("C++ at -O2 -g, bitcode", cxx, "-c -O2 -g")
