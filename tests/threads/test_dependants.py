"""Threads that load and drop the dependants of one module."""

import ctypes
import threading

import orclink
import pytest
from kit import c, cxx
from kit.checks import footprint
from kit.loaders import load_with_orclink as load
from kit.process import in_forked_child, together

pytestmark = pytest.mark.fresh_process

THREADS = 4
# Each kernel is counted from its constructor to its destructor.
RUNTIME = """
    #include <atomic>
    #include <stdexcept>
    std::atomic<int> kernels;
    thread_local int calls;
    static int* report;
    void fail() { throw std::range_error("from the runtime"); }
    static struct Last { ~Last() { report[0]++, report[1] = kernels; } } last;
    EXPORT(watch) { report = (int*)ARG(0); return 0; }
"""
KERNEL = """
    #include <atomic>
    #include <stdexcept>
    extern std::atomic<int> kernels;
    extern thread_local int calls;
    void fail();
    static struct Counted { Counted() { ++kernels; } ~Counted() { --kernels; } } counted;
    EXPORT(run) { try { fail(); } catch (std::range_error&) { ++calls; } return calls; }
"""


def watched_runtime(code):
    """The report: how often it was destroyed, and how many kernels were then alive."""
    runtime, report = load(code, keep=False), (ctypes.c_int * 2)(0, -1)
    runtime.watch(ctypes.addressof(report))
    return runtime, report


def test_kernels_come_and_go_on_many_threads():
    before, code, (runtime, report) = footprint(), cxx(KERNEL), watched_runtime(cxx(RUNTIME))
    libraries, start = [runtime], threading.Barrier(THREADS, timeout=20)

    def work():
        start.wait()  # So that no thread does two of these.
        return [load(code, libraries=libraries, keep=False).run() for _ in range(300)]

    assert together(*[work] * THREADS) == [list(range(1, 301))] * THREADS
    assert list(report) == [0, -1]
    del runtime, libraries[0]
    assert (list(report), footprint()) == ([1, 0], before)


def test_last_of_the_racing_drops_destroys_the_runtime():
    before, codes = footprint(), (cxx(RUNTIME), cxx(KERNEL))
    start = threading.Barrier(THREADS, timeout=20)

    def drop(held):
        start.wait()
        held.pop()

    for _ in range(100):
        *held, report = watched_runtime(codes[0])
        held += [load(codes[1], libraries=held[:1], keep=False) for _ in range(THREADS - 1)]
        together(*[lambda held=held: drop(held)] * THREADS)
        assert list(report) == [1, 0]
    assert footprint() == before


def test_kernels_load_while_their_library_grows():
    library, published = orclink.Library(), []
    part = c("int part_0000 = 7;").read_bytes()
    user = c("extern int part_0000; EXPORT(run) { return part_0000; }").read_bytes()

    def numbered(image, number):
        return image.replace(b"part_0000", b"part_%04d" % number)

    def grow(numbers=range(1, 300)):
        for number in numbers:
            library.add(numbered(part, number))  # Whoever names the library next links it.
            published.append(number)
            assert use()

    def use():
        return load(numbered(user, published[-1]), libraries=[library], keep=False).run() == 7

    grow([0])
    assert together(grow, *[lambda: all(use() for _ in range(300))] * 2) == [None, True, True]


def test_child_forked_among_them_loads_a_kernel():
    code, (runtime, report), finished = cxx(KERNEL), watched_runtime(cxx(RUNTIME)), []
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(report))  # The runtime writes to it when it goes.

    def use():
        return load(code, libraries=[runtime], keep=False).implements_function("run")

    def churn():
        while not finished:
            assert use()

    def fork():
        try:
            return {in_forked_child(use) for _ in range(20)}
        finally:
            finished.append(True)

    assert together(fork, churn, churn)[0] == {"ok"}
