"""Named libraries that need each other, or the module, without saying so."""

import ctypes
import itertools
import os

import orclink
import pytest
from kit import archive, c, cxx, installed, placed, shared, versioned
from kit.checks import footprint, held_by_process, refused
from kit.probes import reuse_freed_memory
from kit.process import on_new_thread

pytestmark = pytest.mark.fresh_process

SOLVER = "int on_step(int); int solve(int x) { return on_step(x) + 1; }"
CALLS_SOLVER = "int solve(int); EXPORT(run) { return solve(ARG(0)); }"
HOOK = "int on_step(int x) { return 10 * x; }"


def library_of(source):
    return shared([c(source)])


def is_global(name):
    return hasattr(ctypes.CDLL(None), name)


# One another


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_libraries_supply_each_other_in_any_order(load, order):
    libraries = [
        library_of(SOLVER),
        library_of("extern int factor; int on_step(int x) { return factor * x; }"),
        library_of("int factor = 3;"),
    ]
    assert load(c(CALLS_SOLVER), libraries=[libraries[i] for i in order]).run(2) == 7
    assert not any(map(is_global, ["solve", "on_step", "factor"]))


def test_libraries_may_need_each_other_in_a_cycle(load):
    step = "int {0}(int); int {1}(int n) {{ return n ? {0}(n - 1) : {2}; }}"
    libraries = [library_of(step.format(*row)) for row in (("odd", "even", 1), ("even", "odd", 0))]
    module = load(c("int even(int); EXPORT(run) { return even(ARG(0)); }"), libraries=libraries)
    assert (module.run(10), module.run(7)) == (1, 0)


def test_weak_reference_of_one_library_finds_the_next(load):
    """Opened alone, the first would load too, and would be wrong."""
    first = "__attribute__((weak)) int on_step(int); int solve(int x) { return !!on_step; }"
    assert load(c(CALLS_SOLVER), libraries=[library_of(first), library_of(HOOK)]).run(0) == 1


def test_earlier_library_overrides_a_later_ones_own_function(load):
    later = library_of("int on_step(int x) { return 0; }" + SOLVER)
    assert load(c(CALLS_SOLVER), libraries=[library_of(HOOK), later]).run(4) == 41


GSL_DOT = """
    #include <gsl/gsl_blas.h>
    EXPORT(dot) {
      double left[] = {1, 2, 3}, right[] = {4, 5, 6}, result;
      gsl_vector_view x = gsl_vector_view_array(left, 3), y = gsl_vector_view_array(right, 3);
      return gsl_blas_ddot(&x.vector, &y.vector, &result) ? -1 : result;
    }
"""


@pytest.mark.parametrize("blas_first", [False, True])
@pytest.mark.parametrize("blas", ["its own", "another"])
def test_gsl_uses_the_blas_that_is_named(load, blas, blas_first):
    """Debian's GSL names a BLAS of its own, which one that the user names comes before."""
    chosen, wanted = installed("libgslcblas.so"), 32
    if blas == "another":
        chosen, wanted = library_of("double cblas_ddot() { return 1000; }"), 1000
    libraries = [installed("libgsl.so"), chosen]
    assert load(c(GSL_DOT), libraries=libraries[:: -1 if blas_first else 1]).dot() == wanted
    assert not is_global("cblas_ddot")


def test_symbol_that_nobody_supplies_to_a_library_is_named(tmp_path):
    library = placed(library_of(SOLVER), tmp_path / "libsolver.so")
    refused(c(CALLS_SOLVER), "libsolver.so", "on_step", libraries=[library])
    assert orclink.load(c(CALLS_SOLVER + HOOK), libraries=[library]).run(4) == 41


# The module

# What the library has, and what the module has. With both, solve(4) is 41.
ASKS = {
    "function": (SOLVER, HOOK),
    "weak hook": (
        "__attribute__((weak)) int on_step(int);"
        "int solve(int x) { return on_step ? on_step(x) + 1 : -1; }",
        HOOK,
    ),
    "overridable default": ("int on_step(int x) { return -1; }" + SOLVER, HOOK),
    "weak default": ("__attribute__((weak)) int on_step(int x) { return -1; }" + SOLVER, HOOK),
    "variable": ("extern int scale; int solve(int x) { return scale * x + 1; }", "int scale = 10;"),
    "overridable variable": (
        "int scale = -1; int solve(int x) { return scale * x + 1; }",
        "int scale = 10;",
    ),
    "common variable": (
        "extern int scale; int solve(int x) { return scale * x + 1; }",
        "__attribute__((common)) int scale;"
        "__attribute__((constructor)) static void init(void) { scale = 10; }",
    ),
    "thread-local": (
        "extern __thread int scale; int solve(int x) { return scale * x + 1; }",
        "__thread int scale; __attribute__((constructor)) static void init(void) { scale = 10; }",
    ),
    "function in a table": (
        "int on_step(int); int (*steps[])(int) = {on_step};"
        "int solve(int x) { return steps[0](x) + 1; }",
        HOOK,
    ),
    "function, by its address": (
        "int on_step(int); extern void* chosen;"
        "int solve(int x) { return chosen == on_step ? 41 : -1; }",
        HOOK + "void* chosen = on_step;",
    ),
}


@pytest.mark.parametrize("what", ASKS)
def test_library_gets_the_modules(load, what):
    theirs, ours = ASKS[what]
    assert load([c(CALLS_SOLVER), c(ours)], libraries=[library_of(theirs)]).run(4) == 41
    assert not is_global("on_step") and not is_global("scale")


def test_dependency_of_a_named_library_gets_the_modules_function(load):
    front = shared(
        [c("int solve(int); int front(int x) { return solve(x); }")], str(library_of(SOLVER))
    )
    user = c("int front(int); EXPORT(run) { return front(ARG(0)); }" + HOOK)
    assert load(user, libraries=[front]).run(4) == 41


def test_gsl_calls_the_modules_blas_error_handler(load):
    """The BLAS's own prints and aborts."""
    user = c("""
        #include <gsl/gsl_cblas.h>
        static int faulty;
        void cblas_xerbla(int position, const char* routine, const char* form, ...) {
          faulty = position;
        }
        EXPORT(misuse) {
          double x = 0;
          cblas_dgemv(CblasRowMajor, CblasNoTrans, -1, 0, 1, &x, 1, &x, 1, 1, &x, 1);
          return faulty;
        }
    """)
    assert load(user, libraries=[installed("libgslcblas.so")]).misuse() == 3


@pytest.mark.parametrize("kind", ["static", '__attribute__((visibility("hidden")))'])
def test_library_does_not_get_what_the_module_hides(load, kind):
    library = library_of(ASKS["weak hook"][0])
    user = c(f"{kind} {HOOK} void* volatile used = on_step; {CALLS_SOLVER}")
    assert load(user, libraries=[library]).run(4) == -1


def test_librarys_constructor_calls_the_module_before_the_modules_own(load):
    """By then the module is relocated, and its thread-locals work."""
    library = library_of("""
        int on_step(int);
        static int seen;
        __attribute__((constructor)) static void init(void) { seen = on_step(4); }
        int solve(int x) { return seen; }
    """)
    user = c("""
        #include <stdlib.h>
        const char* text = "10";
        __thread int one = 1;
        static volatile int constructed;
        __attribute__((constructor)) static void init(void) { constructed = 1000; }
        int on_step(int x) { return atoi(text) * x + one + constructed; }
    """)
    assert load([c(CALLS_SOLVER), user], libraries=[library]).run(0) == 41


def test_exception_from_the_modules_hook_is_caught_by_the_library(load):
    common = "struct Stop { virtual ~Stop(); int at; }; void on_step(int);"
    solver = """
        extern "C" int solve(int x) {
          try { on_step(x); } catch (Stop& s) { return s.at; }
          return 0;
        }
    """
    hook = "Stop::~Stop() {} void on_step(int x) { Stop s; s.at = 10 * x + 1; throw s; }"
    module = load([c(CALLS_SOLVER), cxx(common + hook)], libraries=[shared([cxx(common + solver)])])
    assert module.run(4) == on_new_thread(lambda: module.run(4)) == 41


def test_library_needs_whole_archive_to_get_a_member(tmp_path):
    """As under `ld` when the archive comes before the shared library."""
    hooks, libraries = archive(tmp_path / "hooks.a", [c(HOOK)]), [library_of(SOLVER)]
    with pytest.raises(orclink.LinkError, match="on_step"):
        orclink.load([c(CALLS_SOLVER), hooks], libraries=libraries)
    objects = [c(CALLS_SOLVER), orclink.whole_archive(hooks)]
    assert orclink.load(objects, libraries=libraries).run(4) == 41


def test_library_stays_bound_to_the_first_module_that_named_it(load):
    library = library_of(SOLVER)
    first = load(c(CALLS_SOLVER + HOOK), libraries=[library])
    second = load(c(CALLS_SOLVER + "int on_step(int x) { return 0; }"), libraries=[library])
    third = load(c(CALLS_SOLVER), libraries=[library])
    assert (first.run(4), second.run(4), third.run(4)) == (41, 41, 41)


def test_growing_library_supplies_its_named_library():
    library = orclink.Library(libraries=[library_of(SOLVER)])
    library.add(c(CALLS_SOLVER + HOOK))
    assert library.module.run(4) == 41
    library.add(c("int solve(int); EXPORT(later) { return solve(5); }"))
    assert library.module.later() == 51


@pytest.mark.orclink_only
@pytest.mark.parametrize("keep", [None, False, True])
@pytest.mark.parametrize("what", ["function", "overridable default", "variable"])
def test_module_that_a_library_binds_to_is_retained(load, what, keep):
    theirs, ours = ASKS[what]
    library = library_of(theirs)
    assert load(c(CALLS_SOLVER + ours), libraries=[library], keep=keep).run(4) == 41
    assert orclink.stats()["retained_modules"] == 1
    _filler = reuse_freed_memory(load)
    assert ctypes.CDLL(str(library)).solve(5) == 51


@pytest.mark.orclink_only
def test_module_that_its_library_asks_nothing_of_is_freed(load):
    before = footprint()
    library = library_of("int solve(int x) { return x; }")
    assert load(c(CALLS_SOLVER + HOOK), libraries=[library], keep=False).run(4) == 4
    assert footprint() == before


@pytest.mark.parametrize("attempt", ["failed load", "inspection"])
def test_library_is_not_left_bound_to_a_module_that_never_ran(attempt):
    library = library_of(SOLVER)
    stale = c(CALLS_SOLVER + "int on_step(int x) { return 0; }")
    if attempt == "inspection":
        before = footprint()
        assert orclink.inspect(stale, libraries=[library])["links"]
        assert footprint() == before
    else:
        refused([stale, c("int absent(void); void* p = absent;")], "absent", libraries=[library])
    assert orclink.load(c(CALLS_SOLVER + HOOK), libraries=[library]).run(4) == 41


# The library is opened only after the module is placed, since it needs the module.

OPTIONAL_HOOK = """
    __attribute__((weak)) int on_step(int x) { return 0; }
    int setting = 3;
    __thread int state = 4;
    int solve(int x) { return on_step(x) + 1; }
"""


def test_host_thread_local_does_not_open_the_library_early(load):
    other = library_of("__thread int depth = 100;")
    ctypes.CDLL(other, ctypes.RTLD_GLOBAL)
    user = "extern __thread int depth; int solve(int); EXPORT(run) { return solve(depth); }"
    assert load(c(user + HOOK), libraries=[library_of(OPTIONAL_HOOK)]).run() == 1001


@pytest.mark.parametrize(
    ("source", "flags", "mend"),
    [
        ("int solve(int); __thread void* used = solve;", "-fPIC", "at run time"),
        ("extern __thread int state; int get(void) { return state; }", "-fPIC", "one shared"),
        pytest.param(
            "extern int setting; int get(void) { return setting; }",
            "-fPIE",
            "-fPIC",
            marks=pytest.mark.x86_64,
        ),
    ],
)
def test_what_needs_its_address_too_early_is_refused(source, flags, mend):
    refused(c(source + HOOK, flags), mend, libraries=[library_of(OPTIONAL_HOOK)])


def test_version_that_the_library_lacks_is_undefined():
    user = 'int solve(int); __asm__(".symver solve, solve@V9"); EXPORT(run) { return solve(1); }'
    library = versioned(OPTIONAL_HOOK, "V1 { global: *; };")
    refused(c(user + HOOK), "undefined", "solve@V9", libraries=[library])


def test_plain_variable_of_a_library_with_many_thread_locals_is_not_one():
    library = library_of("__thread char many[1 << 20]; int plain = 1;")
    user = c("extern __thread int plain; EXPORT(run) { return plain; }")
    refused(user, "plain", "thread-local", libraries=[library])


def test_many_host_thread_locals_leave_nothing_behind():
    names = [f"cell{number}" for number in range(20)]
    library = library_of(f"__thread int {', '.join(names)};")
    user = c(f"extern __thread int {', '.join(names)}; EXPORT(run) {{ return {'+'.join(names)}; }}")
    held = []
    for _ in range(4):
        assert orclink.load(user, libraries=[library], keep_module_alive=False).run() == 0
        held.append(held_by_process())
    assert held[-1] == held[1]


def test_archive_in_the_working_folder_is_found_by_its_name(tmp_path):
    os.chdir(archive(tmp_path / "libhook.a", [c(HOOK)]).parent)
    user = c("int on_step(int); EXPORT(run) { return on_step(4); }")
    assert orclink.load(user, libraries=["libhook.a"]).run() == 40
