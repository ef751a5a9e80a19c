"""A reference takes the version that its named library gives it, as two CUDA runtimes need."""

import ctypes

import orclink
import pytest
from kit import c, shared, versioned

pytestmark = pytest.mark.fresh_process

RUNTIME = """
    int version_variable = %(n)d;
    __thread int version_of_thread = %(n)d;
    int runtime_version(void) { return %(n)d; }
"""
USES = {
    "function": "int runtime_version(void); EXPORT(version) { return runtime_version(); }",
    "variable": "extern int version_variable; EXPORT(version) { return version_variable; }",
    "thread-local": """
        extern __thread int version_of_thread;
        EXPORT(version) { return version_of_thread; }
    """,
    "weak reference": """
        __attribute__((weak)) int runtime_version(void);
        EXPORT(version) { return runtime_version(); }
    """,
}


def runtime(number, version=None):
    return versioned(RUNTIME % {"n": number}, f"RUNTIME_{version or number} {{ global: *; }};")


def make_global(library):
    ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


@pytest.mark.parametrize("use", USES)
def test_named_library_beats_a_global_one_of_another_version(load, use):
    """Whatever the loads before and after it have bound that name to."""
    make_global(runtime(12))
    named = [[], [runtime(13)], [runtime(14)], [runtime(12)], []]
    modules = [load(c(USES[use]), libraries=libraries) for libraries in named]
    assert [module.version() for module in modules] == [12, 13, 14, 12, 12]


def test_global_library_of_the_same_version_wins(load):
    make_global(runtime(12))
    make_global(runtime(130, version=13))
    assert load(c(USES["function"]), libraries=[runtime(13)]).version() == 130


def test_global_definition_with_no_version_wins(load):
    """That is how a preloaded profiler or mock takes a runtime's calls."""
    make_global(shared([c("#include <stdio.h>\nint runtime_version(void) { return !!stdin; }")]))
    assert load(c(USES["function"]), libraries=[runtime(13)]).version() == 1


def test_named_library_with_no_versions_yields_to_a_global_one(load):
    make_global(runtime(12))
    unversioned = shared([c(RUNTIME % {"n": 13})])
    assert load(c(USES["function"]), libraries=[unversioned]).version() == 12


def test_first_named_library_chooses_the_version(load):
    make_global(runtime(12))
    orders = [runtime(13), runtime(12)], [runtime(12), runtime(13)]
    assert [load(c(USES["function"]), libraries=order).version() for order in orders] == [13, 12]


def test_named_library_beats_the_c_librarys_version_of_a_name(load):
    library = versioned("int getppid(void) { return -5; }", "SANDBOX_1 { global: *; };")
    user = c("int getppid(void); EXPORT(parent) { return getppid(); }")
    assert (load(user).parent() > 0, load(user, libraries=[library]).parent()) == (True, -5)


def test_default_version_is_chosen_among_several(load):
    """The global library has only the one that the named library keeps for old programs."""
    source = """
        int old(void) { return 120; }
        int new(void) { return 13; }
        __asm__(".symver old, runtime_version@RUNTIME_12");
        __asm__(".symver new, runtime_version@@RUNTIME_13");
    """
    script = "RUNTIME_12 { global: runtime_version; local: *; }; RUNTIME_13 { } RUNTIME_12;"
    make_global(runtime(12))
    assert load(c(USES["function"]), libraries=[versioned(source, script)]).version() == 13


def test_each_link_of_a_growing_library_gets_the_named_version():
    import orclink

    make_global(runtime(12))
    library = orclink.Library(libraries=[runtime(13)])
    for name, use in ("first", "function"), ("second", "variable"):
        library.add(c(USES[use].replace("EXPORT(version)", f"EXPORT({name})")))
        assert library.module[name]() == 13


@pytest.mark.parametrize("rival_is_open", [False, True], ids=["opened late", "made global late"])
def test_library_that_becomes_global_wins_after_many_loads(load, rival_is_open):
    """What a named library exports is remembered, and must then be forgotten."""
    named, rival = (shared([c(f"int which(void) {{ return {n}; }}")]) for n in (1, 2))
    user = c("int which(void); EXPORT(run) { return which(); }")
    if rival_is_open:
        ctypes.CDLL(rival)
    assert [load(user, libraries=[named]).run() for _ in range(8)] == [1] * 8
    with pytest.raises(RuntimeError, match="which"):
        orclink.load(user, libraries=["libm.so.6"])
    ctypes.CDLL(rival, ctypes.RTLD_GLOBAL)
    assert [load(user, libraries=[named]).run() for _ in range(8)] == [2] * 8
