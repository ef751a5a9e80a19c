"""What a DLL gets from the C runtime's start-up code and from the system's loader."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import orclink
import pytest
from kit import asm, c, cxx
from kit.checks import refused
from kit.probes import NOTE, Notes
from kit.process import on_new_thread, together

TABLES = r"""
    #define ENTRY(table, name) \
      static int name(void) { note(#name); return 0; } \
      __attribute__((section(".CRT$X" table), used)) static int (*const name##_entry)(void) = name;
"""


def wait_for(notes, count):
    """Python's join returns before the system has ended the thread."""
    words, deadline = [], time.monotonic() + 20
    while len(words) < count and time.monotonic() < deadline:
        time.sleep(0.01)
        words = notes.peek().split()
    return notes.take()


def test_tables_run_in_the_order_of_their_names(load, tmp_path):
    notes = Notes(tmp_path)
    first = 'ENTRY("CU", user1) ENTRY("CC", compiler) ENTRY("TU", last) ENTRY("CV", late)'
    second = 'ENTRY("CU", user2) ENTRY("CL", library) ENTRY("IU", c) ENTRY("PU", early)'
    module = load([c(NOTE + TABLES + source) for source in (first, second)], keep=False)
    assert notes.take() == "c compiler library user1 user2 late"
    del module
    assert notes.take() == "early last"


def test_destructor_functions_follow_the_static_objects_in_link_order(load, tmp_path):
    notes = Notes(tmp_path)
    source = """
        __attribute__((constructor(%(rank)d))) static void early() { note("+%(rank)d"); }
        __attribute__((destructor)) static void plain() { note("-%(name)s"); }
        namespace { struct S { S() { note("+%(name)s"); } ~S() { note("~%(name)s"); } } s; }
    """
    ranks = {"a": 1000, "b": 300}
    load([cxx(NOTE + source % {"name": n, "rank": r}) for n, r in ranks.items()], keep=False)
    assert notes.take() == "+300 +1000 +a +b ~b ~a -a -b"


def test_exit_handlers_and_destructors_run_newest_first_at_unload(load, tmp_path):
    notes = Notes(tmp_path)
    source = """
        struct Named { const char* name; ~Named() { note(name); } };
        static Named global{"global"};
        EXPORT(run) {
          atexit([] { note("handler"); });
          static Named local{"local"};
          return 0;
        }
    """
    module = load(cxx(NOTE + source), keep=False)
    module.run()
    assert notes.take() == ""
    del module
    assert notes.take() == "local handler global"


def test_dll_main_and_tls_callbacks_hear_of_threads(load, tmp_path):
    notes = Notes(tmp_path)
    source = """
        static const char* names[] = {"unload", "load", "start", "end"};
        __thread int used;
        static void callback(void* base, int reason, void* unused) {
          if (used++ == 0 && reason == 2) note("callback");
        }
        __attribute__((section(".CRT$XLB"), used)) static void* const entry = callback;
        int DllMain(void* base, int reason, void* unused) { note(names[reason]); return 1; }
    """
    module = load(c(NOTE + source), keep=False)
    assert notes.take() == "load"
    on_new_thread(lambda: None)
    assert wait_for(notes, 3) == "callback start end"
    del module
    assert wait_for(notes, 1) == "unload"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("int DllMain(void* base, int reason, void* unused) { return 0; }", "DllMain"),
        (
            "static int fail(void) { return 7; }"
            '__attribute__((section(".CRT$XIU"), used)) static void* const entry = fail;',
            "returned 7",
        ),
    ],
    ids=["DllMain", "initialiser"],
)
def test_start_up_code_may_fail_the_load(source, cause):
    refused(c(source), cause, keep_module_alive=False)


OBJECTS_PER_THREAD = """
    struct Counter {
      Counter() { note("made"); }
      ~Counter() { note("gone"); }
      int n = 10;
    };
    thread_local Counter counter;
    EXPORT(bump) { return ++counter.n; }
"""


def test_thread_local_object_is_made_on_a_thread_older_than_its_module(load, tmp_path):
    notes = Notes(tmp_path)
    with ThreadPoolExecutor(1) as older:
        older.submit(int).result()
        module = load(cxx(NOTE + OBJECTS_PER_THREAD), keep=False)
        assert module.bump() == 11
        notes.take()
        assert [older.submit(module.bump).result() for _ in range(2)] == [11, 12]
    assert wait_for(notes, 2) == "made gone"
    assert module.bump() == 12


def test_thread_local_destructor_keeps_its_module(tmp_path):
    notes, before = Notes(tmp_path), orclink.stats()["live_modules"]
    with ThreadPoolExecutor(1) as worker:
        module = orclink.load(cxx(NOTE + OBJECTS_PER_THREAD), keep_module_alive=False)
        assert worker.submit(module.bump).result() == 11
        del module
        assert orclink.stats()["live_modules"] == before + 1
    assert wait_for(notes, 2) == "made gone"


def test_older_compilers_thread_locals_are_made_when_a_thread_starts():
    source = """
        static int made;
        thread_local int ticket = ++made;
        EXPORT(ticket) { return ticket; }
    """
    module = orclink.load(cxx(source, "-O2 -fno-ms-tls-guards"), keep_module_alive=False)
    assert (module.ticket(), on_new_thread(module.ticket), module.ticket()) == (1, 2, 1)


def test_library_links_share_a_thread_local():
    library = orclink.Library()
    library.add(c("__thread int total = 5; EXPORT(first) { return ++total; }"))
    assert library.module.first() == 6
    library.add(c("extern __thread int total; EXPORT(second) { return ++total; }"))
    assert (library.module.second(), on_new_thread(library.module.second)) == (7, 6)
    library.add(
        c("extern __thread int total; __thread int own; EXPORT(third) { return own + total; }")
    )
    with pytest.raises(orclink.LinkError, match="more than one link"):
        library.link()


@pytest.mark.parametrize("extra", ["", "thread_local int other = 1;"], ids=["alone", "with TLS"])
def test_function_static_is_made_once_and_again_after_a_throw(load, extra):
    source = """
        extern "C" void Sleep(unsigned long);
        static int attempts;
        static int make() { Sleep(20); if (++attempts == 1) throw 0; return 40 + attempts; }
        EXPORT(get) { try { static int value = make(); return value; } catch (int) { return -1; } }
    """
    get, barrier = load(cxx(extra + source)).get, threading.Barrier(4)
    assert sorted(together(*[lambda: (barrier.wait(), get())[1]] * 4)) == [-1, 42, 42, 42]


@pytest.mark.orclink_only
def test_stack_cookie_and_control_flow_guard(load):
    source = """
        #include <string.h>
        static int (*volatile measure)(const char*) = (void*)strlen;
        extern uint64_t __security_cookie;
        EXPORT(run) { char text[64] = {0}; memset(text, 'x', ARG(0)); return measure(text); }
        EXPORT(cookie) { return __security_cookie; }
    """
    module = load(c(source, "-O2 -fstack-protector-all -Xclang -cfguard"))
    assert module.run(9) == 9
    assert 0 < module.cookie() < 1 << 48


def test_large_frames_probe_the_stack(load):
    source = """
        EXPORT(run) {
          volatile char fixed[300000], *sized = __builtin_alloca(ARG(0));
          fixed[0] = 3, sized[0] = 4;
          return fixed[0] * 1.5 * sized[0];
        }
    """
    assert on_new_thread(lambda: load(c(source)).run(200_000)) == 18


@pytest.mark.orclink_only
def test_cl_exes_cookie_handler_lets_exceptions_pass(load):
    middle = asm("""
        .globl pass
        .seh_proc pass
        pass: sub $40, %rsp
        .seh_stackalloc 40
        .seh_endprologue
        call *%rcx
        nop
        add $40, %rsp
        ret
        .seh_handler __GSHandlerCheck, @unwind, @except
        .seh_handlerdata
        .long 32
        .text
        .seh_endproc
    """)
    user = cxx("""
        extern "C" void pass(void (*)());
        EXPORT(run) { try { pass([] { throw 5; }); } catch (int x) { return x; } return 0; }
    """)
    assert load([user, middle]).run() == 5


@pytest.mark.orclink_only
def test_cl_exes_array_helpers_undo_a_failed_construction(load):
    source = """
        using Member = void (*)(void*);
        void construct(void*, size_t, size_t, Member, Member) asm("??_L@YAXPEAX_K1P6AX0@Z2@Z");
        void destroy(void*, size_t, size_t, Member) asm("??_M@YAXPEAX_K1P6AX0@Z@Z");
        static int64_t order, failing, items[3] = {1, 2, 3};
        static void make(void* item) { if (*(int64_t*)item == failing) throw 0; }
        static void unmake(void* item) { order = 10 * order + *(int64_t*)item; }
        EXPORT(run) {
          order = 0, failing = ARG(0);
          try { construct(items, 8, 3, make, unmake); } catch (int) { return -order; }
          destroy(items, 8, 3, unmake);
          return order;
        }
    """
    module = load(cxx(source))
    assert (module.run(0), module.run(3)) == (321, -21)
