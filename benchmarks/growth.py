"""Inputs that could cost far more than their size. Each row's peer is a tenth of the same input."""

from __future__ import annotations

import contextlib
import io
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator

import orclink

from .harness import Row, median_microseconds
from .scale import assemble, resident_megabytes
from .workloads import OUT

LONG_NAME = "fused" + "_add_multiply" * 20
HELPER = ".text\n.globl helper\nhelper: ret\n"
CALLER = ".text\n.globl fNNNNN\nfNNNNN: jmp helper@PLT\n"


def defining(names: list[str]) -> bytes:
    return assemble(".data\n" + "".join(f".globl {name}\n{name}: .byte 0\n" for name in names))


def needing(names: list[str]) -> bytes:
    return assemble(".data\n" + "".join(f".quad {name}\n" for name in names))


def archive_of(member: bytes) -> bytes:
    (OUT / "member.o").write_bytes(member)
    subprocess.run(["ar", "rcs", "growth.a", "member.o"], cwd=OUT, check=True)
    return (OUT / "growth.a").read_bytes()


def time_load(objects: list[bytes]) -> float:
    """In microseconds, whether it succeeds or is refused."""

    def load() -> None:
        with contextlib.suppress(orclink.LinkError):
            orclink.load(objects)

    return median_microseconds({"load": load}, rounds=5)["load"]


def hints(count: int) -> float:
    wanted = needing([f"{LONG_NAME}_{i}_launch" for i in range(50)])
    return time_load([wanted, defining([f"{LONG_NAME}_{i}_kernel" for i in range(count)])]) / count


def nested_name(depth: int) -> float:
    """Each level is a pair of the one before, so the demangled name doubles."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    earlier = (f"S{digits[i // 36] if i >= 36 else ''}{digits[i % 36]}_" for i in range(depth))
    name = "_Z4deep1PIiiE" + "".join(f"S_I{level}{level}E" for level in earlier)
    return time_load([needing([name])]) / depth


def commons(count: int) -> float:
    declared = assemble("".join(f".comm cell{i}, 8, 8\n" for i in range(count)))
    return time_load([declared, archive_of(declared)]) / count


def tar_members(count: int) -> float:
    content, member = io.BytesIO(), assemble(".text\nret\n")
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for number in range(count):
            header = tarfile.TarInfo(f"{number}.o")
            header.size = len(member)
            tar.addfile(header, io.BytesIO(member))
    return time_load([content.getvalue()]) / count


def grow_library(count: int, more: str, others: list[bytes]) -> tuple[float, float]:
    """Microseconds for each addition, and the megabytes that the library holds."""
    image, library, before = assemble(CALLER + more), orclink.Library(), resident_megabytes()
    start = time.perf_counter()
    for number in range(count):
        library.add([image.replace(b"NNNNN", b"%05d" % number), *others])
        library.link()
    return 1e6 * (time.perf_counter() - start) / count, resident_megabytes() - before


def large_library(count: int) -> float:
    return grow_library(count, ".bss\n.zero 16 << 20\n", [archive_of(assemble(HELPER))])[0]


def repeated_archive(count: int) -> float:
    runtime = archive_of(assemble(HELPER + ".data\n.fill 4 << 20\n"))
    return grow_library(count, "", [runtime])[0]


def sparse_survivors(count: int) -> float:
    """Kilobytes for each, when every 50th module of 500 KB is kept."""
    image, before = assemble(".text\n.fill 500000\n"), resident_megabytes()
    survivors = [orclink.load(image) for _ in range(50 * count)][::50]
    return 1024 * (resident_megabytes() - before) / len(survivors)


def load_after_drops(count: int) -> float:
    """For each of the modules with thread-locals that were dropped just before."""
    image, plain = assemble('.section .tbss,"awT",@nobits\n.zero 8\n'), assemble(HELPER)
    modules = [orclink.load(image, keep_module_alive=False) for _ in range(count)]
    modules.clear()
    start = time.perf_counter()
    orclink.load(plain)
    return 1e6 * (time.perf_counter() - start) / count


def kernel_of_runtime(count: int) -> float:
    """In all, since this should not grow."""
    runtime = orclink.load([assemble(HELPER), defining([f"symbol{i}" for i in range(count)])])
    kernel = assemble(CALLER)
    jobs = {"load": lambda: orclink.load(kernel, libraries=[runtime], keep_module_alive=False)}
    return median_microseconds(jobs, rounds=21, repeats=50)["load"]


JOBS: list[tuple[str, str, int, Callable[[int], float]]] = [
    ("survivors among 50 times as many: each", "KB", 10, sparse_survivors),
    ("names searched for hints: each", "us", 5000, hints),
    ("levels of a nested name: each", "us", 30, nested_name),
    ("commons also in an archive: each", "us", 15_000, commons),
    ("members of a tar: each", "us", 1000, tar_members),
    ("additions of 16 MiB to a Library: each", "us", 120, large_library),
    ("additions that repeat an archive: each", "us", 30, repeated_archive),
    ("symbols in a runtime: a kernel's load", "us", 30_000, kernel_of_runtime),
    ("thread-local drops: the next load, each", "us", 300, load_after_drops),
]


def measure() -> Iterator[Row]:
    for what, unit, size, job in JOBS:
        usual, tenfold = job(size), job(10 * size)
        yield Row(f"{10 * size:,} {what}", unit, tenfold, f"{size:,}", usual, 0.5)
