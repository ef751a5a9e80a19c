"""Which definition a name binds to between a module and the rest of the process."""

import ctypes

import pytest
from kit import CLANG, GCC, c, cxx, shared, versioned


def test_modules_with_the_same_names_stay_apart(load):
    """Two modules that define the same function, variable and export each keep their own."""
    user = c("extern int count; int stride(void); EXPORT(advance) { return count += stride(); }")
    one, two = (load([user, c(f"int count; int stride(void) {{ return {n}; }}")]) for n in (1, 100))
    assert (one.advance(), two.advance(), one.advance(), two.advance()) == (1, 100, 2, 200)


@pytest.mark.x86_64
@pytest.mark.orclink_only
def test_own_definitions_win_over_the_host(load):
    """A module's definition, even a weak one, wins over the host's."""
    own = c("""
        int getpid(void) { return -7; }
        __attribute__((weak)) _Float16 __truncsfhf2(float x) { return 1.0f16; }
    """)
    user = c("""
        int getpid(void);
        EXPORT(pid) { return getpid(); }
        EXPORT(half_bits) {
          union { _Float16 half; uint16_t bits; } u = {(float)ARG(0) * 0.3f};
          return u.bits;
        }
    """)
    module = load([user, own])
    assert (module.pid(), module.half_bits(50)) == (-7, 0x3C00)


@pytest.mark.fresh_process
def test_static_guard_follows_its_data(load):
    """An inline static that the host has too is seen constructed."""
    source = """
        struct Settings { Settings() { limit = 42; } volatile int limit; };
        inline Settings& settings() { static Settings one; return one; }
    """
    host = shared([cxx(source + 'extern "C" int host_limit() { return settings().limit; }')])
    assert ctypes.CDLL(str(host), ctypes.RTLD_GLOBAL).host_limit() == 42
    user = source + "EXPORT(%s) { return settings().limit; }"
    for compiler in GCC, CLANG:
        module = load([cxx(user % name, compiler=compiler) for name in "ab"])
        assert (module.a(), module.b()) == (42, 42), compiler


def test_named_libraries_stay_private(load):
    """Each module binds to the library it names, unseen by the process."""
    user = c("int backend_id(void); EXPORT(backend) { return backend_id(); }")
    libraries = [shared([c(f"int backend_id(void) {{ return {n}; }}")]) for n in (1, 2)]
    one, two = (load(user, libraries=[library]) for library in libraries)
    assert (one.backend(), two.backend()) == (1, 2), "bound to the other module's library"
    assert not hasattr(ctypes.CDLL(None), "backend_id"), "the library became global"


@pytest.mark.fresh_process
def test_openmp_runs_with_libgomp_named(load):
    """An -fopenmp object runs its parallel region once libgomp is named in `libraries`."""
    module = load(
        c(
            """
        EXPORT(sum_below) {
          int64_t sum = 0, n = ARG(0);
          #pragma omp parallel for num_threads(3) schedule(dynamic, 16)
          for (int64_t i = 0; i < n; i++) {
            #pragma omp critical(sum_lock)
            sum += i;
          }
          return sum;
        }
    """,
            "-O2 -fPIC -fopenmp",
        ),
        libraries=["libgomp.so.1"],
        keep=True,
    )
    assert module.sum_below(1000) == 499500


def test_symbol_versions_are_honoured(load):
    """`.symver` selects an old version; a plain name gets the default."""
    source = """
        int old_edition(void) { return 1; }
        int new_edition(void) { return 2; }
        __asm__(".symver old_edition, edition@V1; .symver new_edition, edition@@V2");
    """
    library = versioned(source, "V1 { global: edition; local: *; }; V2 { global: edition; } V1;")
    plain = c("int edition(void); EXPORT(plain) { return edition(); }")
    pinned = c(
        'int old(void); __asm__(".symver old, edition@V1"); EXPORT(pinned) { return old(); }'
    )
    module = load([plain, pinned], libraries=[library])
    assert (module.plain(), module.pinned()) == (2, 1)


@pytest.mark.fresh_process
def test_global_scope_comes_before_named_libraries(load):
    vendor = f"vendor_for_{load.__name__}"  # It stays global, and the other run may come next.
    opened, named = (shared([c(f"int {vendor}(void) {{ return {n}; }}")]) for n in (1, 2))
    user = c(f"int {vendor}(void); EXPORT(ask) {{ return {vendor}(); }}")
    assert load(user, libraries=[named]).ask() == 2
    ctypes.CDLL(str(opened), ctypes.RTLD_GLOBAL)
    assert load(user, libraries=[named]).ask() == 1


def test_first_named_library_wins(load):
    one, two = (shared([c(f"int supplier(void) {{ return {n}; }}")]) for n in (1, 2))
    user = c("int supplier(void); EXPORT(ask) { return supplier(); }")
    assert (load(user, libraries=[one, two]).ask(), load(user, libraries=[two, one]).ask()) == (
        1,
        2,
    )


@pytest.mark.fresh_process
def test_library_that_a_module_uses_survives_dlclose(load):
    library = shared([c("int plugin_value(void) { return 9; }")])
    handle = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)._handle
    module = load(c("int plugin_value(void); EXPORT(ask) { return plugin_value(); }"))
    assert ctypes.CDLL(None).dlclose(ctypes.c_void_p(handle)) == 0
    assert module.ask() == 9
