"""Forked children and their parents."""

import ctypes
import os
import sys
import threading
import time

import orclink
import pytest
import tvm_ffi
from kit import c, shared
from kit.probes import CALL_PYTHON, NOTE, Notes
from kit.process import in_forked_child, together

pytestmark = pytest.mark.fresh_process

CALLS_BACK = (
    CALL_PYTHON
    + """
    __attribute__((constructor)) static void init(void) { call_python("tests.init"); }
    EXPORT(run) { return 1; }
"""
)


def test_forked_child_does_not_disturb_its_parent(load):
    """A child may write to, unload and replace an inherited module without the parent seeing any
    of it."""
    source = "static long n = %d; EXPORT(bump) { return n += %d; }"
    original, replacement = c(source % (100, 1)), c(source % (5000, 7))
    modules = [load(original, keep=False)]
    assert modules[0].bump() == 101

    def child():
        inherited = modules.pop().bump()
        others = [load(replacement, keep=False) for _ in range(50)]
        return inherited == 102 and all(other.bump() == 5007 for other in others)

    assert in_forked_child(child) == "ok"
    assert (modules[0].bump(), load(original, keep=False).bump()) == (102, 101)


@pytest.mark.orclink_only
def test_fork_while_another_thread_loads(load):
    """Each of 200 children can call, load and unload."""
    code = c("".join(f"EXPORT(f{i}) {{ return {i}; }}" for i in range(100)))
    inherited = load(code, keep=False).get_function("f7")
    stop, deadline = threading.Event(), time.monotonic() + 50

    def churn():
        while not stop.is_set() and time.monotonic() < deadline:
            load(code, keep=False).f1()

    def fork():
        try:
            for turn in range(200):
                time.sleep(0.0005)
                verdict = in_forked_child(lambda: inherited() + load(code, keep=False).f2() == 9)
                assert verdict == "ok", f"child {turn}: {verdict}"
        finally:
            stop.set()

    together(churn, fork)


def test_library_caught_half_constructed_gives_an_error_in_the_child():
    library, entered, released = orclink.Library(), threading.Event(), threading.Event()
    plain = c("EXPORT(early) { return 5; }")
    library.add(plain)
    early = library.module.get_function("early")
    tvm_ffi.register_global_func("tests.init", lambda: entered.set() or released.wait(60))
    library.add(c(CALLS_BACK))

    def child():
        for use in (library.link, lambda: library.module.get_function("run")):
            with pytest.raises(orclink.LinkError, match="forked while another thread"):
                use()
        return early() + orclink.load(plain).early() == 10

    def fork():
        try:
            return entered.wait(60) and in_forked_child(child)
        finally:
            released.set()

    assert together(library.link, fork) == [None, "ok"]
    assert library.module.run() == 1


def test_constructor_that_forks_finishes_in_both_processes():
    library = orclink.Library()
    library.add(
        c("""
        #include <unistd.h>
        static int child;
        __attribute__((constructor)) static void init(void) { child = fork(); }
        EXPORT(forked) { return child; }
    """)
    )
    child = library.module.forked()
    if child == 0:
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_child_exits_while_its_parent_is_in_a_destructor(tmp_path):
    """The child does not wait for an unload whose thread it lacks, and runs the handlers left."""
    notes, entered, released = Notes(tmp_path), threading.Event(), threading.Event()
    tvm_ffi.register_global_func("tests.fini", lambda: entered.set() or released.wait(60))
    source = """
        __attribute__((destructor)) static void first(void) { call_python("tests.fini"); }
        __attribute__((destructor(200))) static void second(void) { note("second"); }
    """
    modules = [orclink.load(c(NOTE + CALL_PYTHON + source), keep_module_alive=False)]

    def fork():
        try:
            return entered.wait(60) and in_forked_child(lambda: ctypes.CDLL(None).exit(0))
        finally:
            notes.add("child_gone")
            released.set()

    assert together(modules.clear, fork) == [None, "ok"]
    assert notes.take() == "second child_gone second"


def test_fork_while_other_threads_open_and_close_carriers():
    """Thread-locals, `libraries=` and exit handlers each change one of the C library's lists."""
    helper = shared([c("int helper(void) { return 2; }")])
    code = c("""
        int helper(void);
        __thread int n = 40;
        __attribute__((destructor)) static void fini(void) { n = 0; }
        EXPORT(run) { return n + helper(); }
    """)
    stop = threading.Event()

    def works():
        return orclink.load(code, libraries=[helper], keep_module_alive=False).run() == 42

    def churn():
        while not stop.is_set():
            assert works()

    def fork():
        try:
            return {in_forked_child(works) for _ in range(60)}
        finally:
            stop.set()

    assert together(fork, churn, churn)[0] == {"ok"}


FIRST_USES = {
    "_general_load.py": lambda: orclink.load([c("EXPORT(run) { return 1; }")]).run(),
    "tarfile.py": lambda: orclink.inspect(b"\x1f\x8b damaged")["error"],
    "_library.py": lambda: orclink.Library(),
    "_install.py": lambda: orclink.install() is None,
    "session.py": lambda: orclink.install() is None,
    "tvm.py": lambda: orclink.tvm,
}


@pytest.mark.parametrize("file", FIRST_USES)
def test_fork_while_another_thread_imports_on_demand(file):
    """Python does not release, in a child, the lock of a module that was being imported."""
    entered, parent = threading.Event(), os.getpid()

    def pause_in_import(event, arguments):
        running = getattr(arguments[0], "co_filename", "") if event == "exec" else ""
        if os.path.basename(running) == file and os.getpid() == parent:
            entered.set()
            time.sleep(0.3)

    def fork():
        return entered.wait(10) and in_forked_child(FIRST_USES[file])

    sys.modules.pop("tarfile", None)
    sys.addaudithook(pause_in_import)
    assert together(FIRST_USES[file], fork)[1] == "ok"


def test_fork_while_another_thread_removes_exit_handlers():
    """Before glibc 2.36, fork holds a lock for which __cxa_finalize waits with exit's lock held.

    The child would hang on 2.31, for one. RHEL's 2.28 has the later behaviour.
    """
    slow_fork = shared(
        [
            c("""
        #include <pthread.h>
        #include <unistd.h>
        static volatile int forking;
        volatile int waiting;
        static void prepare(void) { forking = 1; usleep(300000); }
        void wait_for_fork(void) {
          pthread_atfork(prepare, 0, 0);
          for (waiting = 1; !forking;) usleep(1000);
        }
    """)
        ]
    )
    source = """
        #include <stdlib.h>
        void wait_for_fork(void);
        static void nothing(void) {}
        __attribute__((constructor)) static void init(void) { %s atexit(nothing); }
        EXPORT(run) { return 1; }
    """
    many, late = c(source % "for (int i = 0; i < 1000; i++)"), c(source % "wait_for_fork();")
    waiting = ctypes.c_int.in_dll(ctypes.CDLL(str(slow_fork)), "waiting")
    # The next call of atexit takes these handlers' places back from the C library.
    orclink.load(many, keep_module_alive=False)

    def fork():
        while not waiting.value:
            time.sleep(0.001)
        return in_forked_child(lambda: orclink.load(many).run() == 1)

    assert together(lambda: orclink.load(late, libraries=[slow_fork]).run(), fork) == [1, "ok"]
