"""`dlsym`, `dlvsym` and `dlerror`, called by loaded code, see what they would see from a .so."""

import ctypes
import os

import pytest
from kit import c, shared, versioned
from kit.process import on_new_thread, together

pytestmark = pytest.mark.fresh_process

FLAGS = "-O2 -fPIC -D_GNU_SOURCE"
DEFAULT, NEXT = 0, -1
# Each takes a handle and a name. `call` gives -1 for a function that is not found.
PROBE = """
    #include <dlfcn.h>
    #define HANDLE ((void*)ARG(0))
    #define TEXT(i) ((const char*)ARG(i))
    static int call(int (*function)(void)) { return function ? function() : -1; }
    EXPORT(find) { return (int64_t)dlsym(HANDLE, TEXT(1)); }
    EXPORT(call) { return call(dlsym(HANDLE, TEXT(1))); }
    EXPORT(call_version) { return call(dlvsym(HANDLE, TEXT(1), TEXT(2))); }
    void* (*lookup)(void*, const char*) = dlsym;
    EXPORT(call_by_pointer) { return call(lookup(HANDLE, TEXT(1))); }
    // What dlerror says after a lookup, and whether it says anything a second time.
    EXPORT(error) {
      static char text[4096];
      dlerror();
      dlsym(HANDLE, TEXT(1));
      const char* error = dlerror();
      __builtin_strcpy(text, error ? error : "");
      return (int64_t)(dlerror() ? "said twice" : text);
    }
"""


def ask(function, handle, *words):
    buffers = [ctypes.create_string_buffer(word.encode()) for word in words]
    return function(handle, *map(ctypes.addressof, buffers))


def probing(load, source="", **options):
    return load([c(PROBE, FLAGS), c(source, FLAGS)], **options)


@pytest.mark.parametrize("how", ["call", "call_by_pointer"])
def test_default_sees_the_module_its_libraries_and_the_process(load, how):
    deep = shared([c("int in_dependency(void) { return 3; }")])
    named = shared([c("int in_library(void) { return 2; }")], f"-Wl,--no-as-needed {deep}")
    module = probing(load, "int in_module(void) { return 1; }", libraries=[named])
    names = "in_module", "in_library", "in_dependency", "getpid", "absent"
    assert [ask(module[how], DEFAULT, name) for name in names] == [1, 2, 3, os.getpid(), -1]


def test_default_sees_neither_hidden_names_nor_other_modules(load):
    library = shared([c("int in_library(void) { return 2; }")])
    other = probing(load, "int in_other(void) { return 1; }", libraries=[library])
    source = """
        __attribute__((visibility("hidden"))) int hidden(void) { return 1; }
        __attribute__((used)) static int local(void) { return 1; }
        __attribute__((visibility("protected"))) int protected(void) { return 5; }
        __attribute__((weak)) int weak(void) { return 6; }
    """
    module = probing(load, source)
    names = "hidden", "local", "in_other", "in_library", "protected", "weak"
    assert [ask(module.call, DEFAULT, name) for name in names] == [-1, -1, -1, -1, 5, 6]
    assert ask(other.call, DEFAULT, "in_other") == 1
    assert not hasattr(ctypes.CDLL(None), "in_other")


def test_default_sees_a_library_that_became_global_after_the_load(load):
    module = probing(load)
    assert ask(module.call, DEFAULT, "late") == -1
    ctypes.CDLL(str(shared([c("int late(void) { return 9; }")])), ctypes.RTLD_GLOBAL)
    assert ask(module.call, DEFAULT, "late") == 9


def test_default_gives_variables_thread_locals_and_what_an_ifunc_chose(load):
    source = """
        int variable;
        __thread int before = 1, of_thread;
        static int eight(void) { return 8; }
        static void* resolve(void) { return eight; }
        int chosen(void) __attribute__((ifunc("resolve")));
        EXPORT(address) { return (int64_t)(ARG(0) ? &of_thread : &variable); }
    """
    module = probing(load, source)

    def check():
        found = [ask(module.find, DEFAULT, name) for name in ("variable", "of_thread")]
        assert found == [module.address(0), module.address(1)]
        return found[1]

    assert check() != on_new_thread(check)
    assert ask(module.call, DEFAULT, "chosen") == 8


def test_constructor_and_destructor_find_the_module(load):
    source = """
        #include <dlfcn.h>
        int itself, *report;
        static int found(void) { return dlsym(RTLD_DEFAULT, "itself") == &itself; }
        __attribute__((constructor)) static void init(void) { itself = found(); }
        __attribute__((destructor)) static void fini(void) { *report = found(); }
        EXPORT(report_to) { report = (int*)ARG(0); return itself; }
    """
    module, report = load(c(source, FLAGS), keep=False), ctypes.c_int()
    assert module.report_to(ctypes.addressof(report)) == 1
    del module
    assert report.value == 1


def test_next_skips_the_module_and_finds_what_it_wraps(load):
    library = shared([c("int wrapped(void) { return 2; }")])
    source = """
        int wrapped(void) { return 1; }
        int only_here(void) { return 1; }
        int getppid(void) { return -7; }
    """
    module = probing(load, source, libraries=[library])
    names = "wrapped", "only_here", "getppid"
    assert [ask(module.call, NEXT, name) for name in names] == [2, -1, os.getppid()]


def test_next_needs_no_named_library(load):
    assert ask(probing(load).call, NEXT, "getpid") == os.getpid()


@pytest.mark.parametrize("handle", [DEFAULT, NEXT], ids=["default", "next"])
def test_dlvsym_sees_each_version_in_a_named_library(load, handle):
    source = """
        int old_edition(void) { return 1; }
        int new_edition(void) { return 2; }
        __asm__(".symver old_edition, edition@V1; .symver new_edition, edition@@V2");
    """
    library = versioned(source, "V1 { global: edition; local: *; }; V2 { global: edition; } V1;")
    module = probing(load, libraries=[library])
    found = [ask(module.call_version, handle, "edition", name) for name in ("V1", "V2", "V3")]
    assert (found, ask(module.call, handle, "edition")) == ([1, 2, -1], 2)


def test_a_real_handle_sees_only_its_library(load):
    library = ctypes.CDLL(str(shared([c("int both(void) { return 2; }")])))
    module = probing(load, "int both(void) { return 1; } int own(void) { return 1; }")
    assert [ask(module.call, library._handle, name) for name in ("both", "own")] == [2, -1]


@pytest.mark.parametrize("handle", [DEFAULT, NEXT], ids=["default", "next"])
def test_dlerror_speaks_once_of_a_failure_and_never_of_a_success(load, handle):
    library = shared([c("int in_library;")])
    module = probing(load, "int in_module;", libraries=[library])

    def error_of(name):
        return ctypes.string_at(ask(module.error, handle, name)).decode()

    assert "undefined symbol: absent" in error_of("absent")
    assert (error_of("in_library"), error_of("getpid")) == ("", "")
    assert bool(error_of("in_module")) == (handle == NEXT)


def test_a_load_leaves_no_error_for_dlerror(load):
    """Its own searches fail all the time."""
    source = """
        #include <dlfcn.h>
        __attribute__((weak)) extern int absent;
        static int complained;
        __attribute__((constructor)) static void init(void) { complained = dlerror() != 0; }
        EXPORT(run) { return complained + !!&absent; }
    """
    assert load(c(source)).run() == 0


def test_threads_each_find_their_own_module(load):
    modules = [probing(load, f"int number(void) {{ return {n}; }}") for n in range(3)]
    jobs = [lambda m=m: {ask(m.call, DEFAULT, "number") for _ in range(2000)} for m in modules]
    assert together(*jobs) == [{0}, {1}, {2}]


def test_growing_library_sees_its_later_links():
    import orclink

    library = orclink.Library()
    library.add(c(PROBE, FLAGS))
    call = library.module.call
    assert ask(call, DEFAULT, "later") == -1
    library.add(c("int later(void) { return 4; }"))
    library.link()
    assert ask(call, DEFAULT, "later") == 4
