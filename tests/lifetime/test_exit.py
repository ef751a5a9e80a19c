"""Exit handlers, and modules that are still loaded when the process ends."""

import ctypes
import os
import sys
import threading
import time

import pytest
import tvm_ffi
from kit import c, cxx, shared
from kit.probes import NOTE, Notes, reuse_freed_memory
from kit.process import MB, exit_status_of, memory, on_new_thread

pytestmark = pytest.mark.fresh_process


def test_atexit_handlers_belong_to_their_module(load, tmp_path):
    """Unloading runs that module's handlers only."""
    notes = Notes(tmp_path)
    source = NOTE + 'static void bye(void) { note("%s"); }\nEXPORT(arm) { return atexit(bye); }'

    def child():
        a, b = load(c(source % "a"), keep=False), load(c(source % "b"), keep=True)
        assert (a.arm(), b.arm()) == (0, 0)
        del a
        notes.add("dropped")

    assert (exit_status_of(child), notes.take()) == (0, "a dropped b")


def test_fork_and_quick_exit_handlers_go_with_their_module(load, tmp_path):
    """They fire while it is loaded and never after. All run in the child, so in a fixed order."""
    notes = Notes(tmp_path)
    source = (
        NOTE
        + """
        #include <pthread.h>
        static void on_fork(void) { note("fork_%(name)s"); }
        static void on_quick_exit(void) { note("quick_%(name)s"); }
        EXPORT(arm) { return pthread_atfork(0, 0, on_fork) | at_quick_exit(on_quick_exit); }
    """
    )
    a, b = [load(c(source % {"name": name}), keep=False) for name in "ab"]
    assert (a.arm(), b.arm()) == (0, 0)
    assert exit_status_of(lambda: ctypes.CDLL(None).quick_exit(3)) == 3
    assert notes.take() == "fork_a fork_b quick_b quick_a"
    del a
    assert exit_status_of(lambda: ctypes.CDLL(None).quick_exit(3)) == 3
    assert notes.take() == "fork_b quick_b"


def test_destructors_of_a_loaded_module_run_once_at_exit(load, tmp_path):
    """Whether pinned or merely still referenced, a module is destroyed at exit and not before."""
    notes = Notes(tmp_path)
    code = cxx(
        NOTE
        + """
        static struct S { ~S() { note("static"); } } s;
        __attribute__((destructor)) static void fini() { note("fini"); }
        EXPORT(run) { return 1; }
    """
    )

    def child(keep):
        module = load(code, keep=keep)
        module.run()
        if not keep:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(module))
        del module
        assert notes.take() == ""

    for keep in (True, None, False):
        status = exit_status_of(lambda keep=keep: child(keep))
        assert (keep, status, notes.take()) == (keep, 0, "static fini")


def test_process_exits_cleanly_with_a_pinned_module_in_use(load):
    """No way of leaving ends in a signal."""
    code = c("""
        #include <time.h>
        static volatile long turns;
        static int nothing(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
          return 0;
        }
        static void release(void* self) { turns++; }
        EXPORT(publish) {
          TVMFFIByteArray name = {"tests.nothing", 13};
          TVMFFIObjectHandle f;
          return TVMFFIFunctionCreate(0, nothing, release, &f) ||
                 TVMFFIFunctionSetGlobal(&name, f, 0) || TVMFFIObjectDecRef(f);
        }
        EXPORT(spin) { for (time_t end = time(0) + 20; time(0) < end;) turns++; return 0; }
    """)

    def child(leave):
        module = load(code, keep=True)
        assert module.publish() == 0
        threading.Thread(target=module.spin, daemon=True).start()
        time.sleep(0.1)
        leave()

    ways = {
        0: lambda: None,
        5: lambda: sys.exit(5),
        1: lambda: 1 / 0,
        6: lambda: ctypes.CDLL(None).exit(6),
    }
    assert [exit_status_of(lambda leave=leave: child(leave)) for leave in ways.values()] == list(
        ways
    )


def test_main_thread_local_is_destroyed_at_exit_after_unload(load, tmp_path):
    """The pending destructor still runs, once."""
    notes = Notes(tmp_path)
    code = cxx(
        NOTE
        + """
        #include <string>
        struct Held { std::string text = std::string(40, 'x'); ~Held() { note(text.c_str()); } };
        static thread_local Held held;
        EXPORT(touch) { return held.text.size(); }
    """,
        "-O0 -fPIC -fno-gnu-unique",
    )  # A GNU_UNIQUE symbol would stop dlclose from unloading.

    def child():
        assert load(code, keep=False).touch() == 40
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(reuse_freed_memory(load)))

    assert (exit_status_of(child), notes.take()) == (0, "x" * 40)


# Each handler takes a while, and notes itself with one write.
NUMBERED_HANDLERS = r"""
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    static long number, pause_us;
    static void note(const char* kind) {
      usleep(pause_us);
      int file = open(getenv("ORCLINK_TEST_NOTES"), O_WRONLY | O_APPEND);
      dprintf(file, "%s%ld ", kind, number);
      close(file);
    }
    static void bye(void) { note("atexit"); }
    __attribute__((destructor)) static void fini(void) { note("fini"); }
    EXPORT(arm) { number = ARG(0), pause_us = ARG(1); return atexit(bye); }
"""


def each_handler_of(numbers):
    return sorted(f"{kind}{number}" for kind in ("atexit", "fini") for number in numbers)


@pytest.mark.orclink_only
@pytest.mark.parametrize("order", ["oldest first", "newest first"])
def test_each_handler_runs_once_when_unload_races_exit(load, order, tmp_path):
    """Exit works from the newest module, so it meets the dropping thread or runs beside it."""
    notes, code = Notes(tmp_path), c(NUMBERED_HANDLERS)
    dropper = ctypes.CDLL(shared([c("""
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        static void* drop(void* modules) {
          for (void** module = modules; *module; ++module) TVMFFIObjectDecRef(*module);
          return 0;
        }
        void drop_and_exit(void** modules, int head_start_us) {
          pthread_t thread;
          pthread_create(&thread, 0, drop, modules);
          usleep(head_start_us);
          exit(0);
        }
    """)]))  # fmt: skip

    def child(head_start_us):
        modules = [load(code, keep=False) for _ in range(20)]
        assert not any(module.arm(number, 100) for number, module in enumerate(modules))
        # Python never runs again, so its references pass to the thread.
        handles = [module.__chandle__() for module in modules]
        handles = handles[::-1] if order == "newest first" else handles
        dropper.drop_and_exit((ctypes.c_void_p * 21)(*handles), head_start_us)

    for head_start_us in range(0, 8000, 400):
        assert exit_status_of(lambda us=head_start_us: child(us)) == 0
        assert sorted(notes.take().split()) == each_handler_of(range(20))


@pytest.mark.orclink_only
def test_each_handler_runs_once_however_many_modules_came_and_went(load, tmp_path):
    notes, code, held = Notes(tmp_path), c(NUMBERED_HANDLERS), []

    def child():
        for number in range(2000):
            module = load(code, keep=False)
            module.arm(number, 0)
            if number % 100 == 0:
                held.append(module)
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(module))
        del module
        notes.add("exit")

    assert exit_status_of(child) == 0
    at_unload, at_exit = notes.take().split(" exit ")
    kept = range(0, 2000, 100)
    assert sorted(at_unload.split()) == each_handler_of(set(range(2000)) - set(kept))
    assert at_exit.split()[: len(kept)] == [f"atexit{number}" for number in kept[::-1]]
    assert sorted(at_exit.split()) == each_handler_of(kept)


def without_destructor(serial):
    """The serial makes it a file of its own, which dlopen will not take for an earlier one."""
    return c(NUMBERED_HANDLERS.replace('note("fini");', "") + f"int serial = {serial};")


def test_destructor_functions_run_after_every_atexit_handler(load, tmp_path):
    """The host's too, whether it registered them before, between or after the loads."""
    notes, code = Notes(tmp_path), c(NUMBERED_HANDLERS)
    hosts = [shared([without_destructor(n)]) for n in range(3)]

    def child():
        load(c("int unused;"))  # The loader is open before the host registers anything.
        for number in range(5):
            module = (
                load(code, keep=True) if number % 2 else tvm_ffi.load_module(hosts[number // 2])
            )
            module.arm(number, 0)

    assert exit_status_of(child) == 0
    order = notes.take().split()
    assert order[:5] == [f"atexit{number}" for number in (4, 3, 2, 1, 0)]
    assert sorted(order[5:]) == ["fini1", "fini3"]


def test_module_is_destroyed_at_exit_before_the_library_that_it_names(load, tmp_path):
    notes = Notes(tmp_path)
    source = """
        namespace { struct Static { ~Static() { note("static_%(name)s"); } } one; }
        __attribute__((destructor)) static void fini() { note("fini_%(name)s"); }
    """
    library = shared([cxx(NOTE + source % {"name": "library"})])
    code = cxx(NOTE + source % {"name": "module"})
    assert exit_status_of(lambda: load(code, libraries=[library], keep=True)) == 0
    assert notes.take() == "static_module static_library fini_module fini_library"


def test_handlers_keep_their_place_among_the_hosts_after_many_unloads(load, tmp_path):
    notes = Notes(tmp_path)
    code, hosts = without_destructor(9), [shared([without_destructor(n)]) for n in range(3)]
    passing = c("""
        #include <stdlib.h>
        static void nothing(void) {}
        EXPORT(arm) { for (int i = 0; i < 100; i++) atexit(nothing); return 0; }
    """)

    def child():
        for number, host in enumerate(hosts):
            load(code, keep=True).arm(2 * number, 0)
            tvm_ffi.load_module(host).arm(2 * number + 1, 0)
            for _ in range(40):
                load(passing, keep=False).arm()

    assert exit_status_of(child) == 0
    assert notes.take().split() == [f"atexit{number}" for number in range(5, -1, -1)]


@pytest.mark.orclink_only
def test_handlers_of_unloaded_modules_leave_no_memory_behind(load):
    code = c("""
        #include <stdlib.h>
        static void nothing(void) {}
        EXPORT(arm) { for (int i = 0; i < 100; i++) atexit(nothing); return 0; }
    """)
    for turn in range(5000):
        if turn == 500:
            before = memory()
        load(code, keep=False).arm()
    assert memory() - before < 4 * MB


@pytest.mark.orclink_only
def test_handler_registered_by_a_thread_local_that_outlives_the_unload(load, tmp_path):
    """The module's destructor makes the thread-local, whose own destructor then calls atexit."""
    notes = Notes(tmp_path)
    code = cxx(
        NOTE
        + """
        struct Late { ~Late() { atexit([] { note("late"); }); } };
        __attribute__((destructor)) static void fini() { static thread_local Late late; }
    """
    )

    def child():
        thread, _ = on_new_thread(lambda: (threading.get_native_id(), load(code, keep=False).kind))
        # Joining a Python thread does not wait for its thread_local destructors.
        while os.path.exists(f"/proc/self/task/{thread}"):
            time.sleep(0.001)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(reuse_freed_memory(load)))

    assert (exit_status_of(child), notes.take()) == (0, "late")


def test_exit_waits_for_a_constructor_on_another_thread(load, tmp_path):
    notes = Notes(tmp_path)
    code = c(
        NOTE
        + """
        #include <unistd.h>
        __attribute__((constructor)) static void init(void) {
          note("begun");
          usleep(300000);
          note("made");
        }
        __attribute__((destructor)) static void fini(void) { note("gone"); }
    """
    )

    def child():
        leave = ctypes.PyDLL(None).exit  # Keeps the GIL, so the other thread stays out of Python.
        threading.Thread(target=lambda: load(code, keep=True), daemon=True).start()
        while not (tmp_path / "notes").read_text():
            time.sleep(0.001)
        leave(0)

    assert (exit_status_of(child), notes.take()) == (0, "begun made gone")
