"""A module in `libraries=` serves its dependants as one shared library serves another."""

import ctypes
import gc
import itertools

import orclink
import pytest
import tvm_ffi
from kit import COMPILERS, archive, asm, c, cxx, shared
from kit.checks import ANSWER, footprint, refused
from kit.compilers import OTHER_TLS_DIALECT
from kit.import_trees import LIBRARY, device_node, embedding, tree
from kit.loaders import load_with_orclink
from kit.probes import NOTE, Notes, context_of, reuse_freed_memory
from kit.process import MB, exit_status_of, memory, on_new_thread

pytestmark = pytest.mark.fresh_process

RUNTIME = """
    int count;
    int next(void) { return ++count; }
    EXPORT(count) { return count; }
"""
KERNEL = "int next(void); EXPORT(run) { return next(); }"
MODES = [None, True, False]


def returning(number):
    return c(f"int next(void) {{ return {number}; }}")


def assert_undefined(load, code, name, libraries):
    with pytest.raises(RuntimeError, match=f"(?s)undefined symbol.*{name}"):
        load(code, libraries=libraries)


# What they share


def test_kernels_share_the_runtimes_data(load):
    runtime = load(c(RUNTIME))
    caller = load(c(KERNEL), libraries=[runtime])
    writer = load(c("extern int count; EXPORT(add) { return count += 10; }"), libraries=[runtime])
    assert [caller.run(), writer.add(), caller.run(), runtime.count()] == [1, 11, 12, 12]


def test_two_loads_of_a_runtime_stay_apart(load):
    kernels = [load(c(KERNEL), libraries=[load(c(RUNTIME))]) for _ in range(2)]
    assert [kernels[0].run(), kernels[0].run(), kernels[1].run()] == [1, 2, 1]


@pytest.mark.parametrize("indirect", [False, True], ids=["plain", "ifunc"])
def test_function_has_one_address(load, indirect):
    ifunc = """
        static int chosen(void) { return 1; }
        static void* resolve(void) { return chosen; }
        int next(void) __attribute__((ifunc("resolve")));
    """
    where = c("int next(void); EXPORT(where) { return (int64_t)next; }")
    runtime = load([c(ifunc if indirect else RUNTIME), where])
    kernel = load([c(KERNEL), where], libraries=[runtime])
    assert (kernel.where(), kernel.run()) == (runtime.where(), 1)


@pytest.mark.parametrize(
    "flags",
    ["", OTHER_TLS_DIALECT, "-ftls-model=initial-exec"],
    ids=["default", "other", "initial"],
)
def test_thread_local_is_shared_on_each_thread(load, flags):
    runtime = load(c("__thread int depth = 5; EXPORT(depth) { return depth; }"))
    user = c("extern __thread int depth; EXPORT(deeper) { return ++depth; }", f"-O2 -fPIC {flags}")
    first, second = (load(user, libraries=[runtime]) for _ in range(2))

    def steps():
        return [first.deeper(), second.deeper(), runtime.depth()]

    assert [steps(), on_new_thread(steps), steps()] == [[6, 7, 7], [6, 7, 7], [8, 9, 9]]


def test_kernel_has_thread_locals_of_its_own_beside_those_of_two_runtimes(load):
    runtimes = [load(c(f"__thread int {name} = {n};")) for name, n in (("a", 100), ("b", 20))]
    source = "extern __thread int a, b; __thread int own = 3; EXPORT(run) { return a + b + own++; }"
    kernel = load(c(source), libraries=runtimes)
    assert [kernel.run(), kernel.run(), on_new_thread(kernel.run)] == [123, 124, 123]


def test_cxx_thread_local_is_constructed_once_on_each_thread(load):
    runtime = load(cxx("static int made; thread_local int serial = ++made;"))
    user = cxx("extern thread_local int serial; EXPORT(get) { return serial; }")
    first, second = (load(user, libraries=[runtime]) for _ in range(2))
    assert [first.get(), second.get(), on_new_thread(second.get)] == [1, 1, 2]


FAULT = """
    struct Fault { int code; virtual ~Fault(); };
    struct Overflow : Fault { ~Overflow() override; };
    void fail(int code);
    int guarded(void (*body)());
"""
FAULT_RUNTIME = """
    Fault::~Fault() = default;
    Overflow::~Overflow() = default;
    void fail(int code) { Overflow fault; fault.code = code; throw fault; }
    int guarded(void (*body)()) { try { body(); } catch (Fault& f) { return f.code; } return 0; }
"""


@pytest.mark.parametrize("compiler", COMPILERS)
def test_exceptions_cross_in_both_directions(load, compiler):
    kernel = """
        struct Own : Fault {};
        EXPORT(catches) { try { fail(7); } catch (Fault& f) { return f.code; } return 0; }
        EXPORT(throws) { return guarded([] { Own own; own.code = 8; throw own; }); }
    """
    runtime = load(cxx(FAULT + FAULT_RUNTIME, compiler=COMPILERS[compiler]))
    module = load(cxx(FAULT + kernel, compiler=COMPILERS[compiler]), libraries=[runtime])
    assert (module.catches(), module.throws()) == (7, 8)


HEADER_ONLY = {
    "a function's static": "inline int& counter() { static int n; return n; }",
    "a guarded static": """
        inline int& counter() { static int* n = new int(0); return *n; }
    """,
    "an inline variable": "inline int n; inline int& counter() { return n; }",
    "a template's member": """
        template <class T> struct Box { static T n; };
        template <class T> T Box<T>::n;
        inline int& counter() { return Box<int>::n; }
    """,
    "a thread-local": "inline int& counter() { static thread_local int n; return n; }",
}


@pytest.mark.parametrize("kind", HEADER_ONLY)
def test_variable_that_both_get_from_a_header_is_one(load, kind):
    code = cxx(HEADER_ONLY[kind] + "EXPORT(bump) { return ++counter(); }")
    runtime = load(code)
    assert runtime.bump() == 1
    first, second = (load(code, libraries=[runtime]) for _ in range(2))
    assert [first.bump(), second.bump(), runtime.bump()] == [2, 3, 4]


def test_inline_variable_is_constructed_and_destroyed_once(load, tmp_path):
    source = """
        struct Pool { Pool() { note("made"); } ~Pool() { note("gone"); } };
        inline Pool pool;
    """
    notes, code = Notes(tmp_path), cxx(NOTE + source)

    def child():
        runtime = load(code, keep=False)
        load(code, libraries=[runtime], keep=False)
        notes.add("dropped")

    assert exit_status_of(child) == 0
    assert notes.take() == "made dropped gone"


def test_each_keeps_its_own_context(load):
    code = c("""
        __attribute__((weak)) void* __tvm_ffi__library_ctx;
        EXPORT(context) { return (int64_t)__tvm_ffi__library_ctx; }
    """)
    runtime = load(code)
    kernel = load(code, libraries=[runtime])
    assert (runtime.context(), kernel.context()) == (context_of(runtime), context_of(kernel))


@pytest.mark.x86_64
@pytest.mark.orclink_only
def test_pie_kernel_is_placed_near_the_runtimes_data(load):
    runtime = load(c(RUNTIME))
    code = c("extern int count; EXPORT(add) { return count += 10; }", "-O2 -fPIE")
    assert (load(code, libraries=[runtime]).add(), runtime.count()) == (10, 10)


# What a dependant sees


@pytest.mark.parametrize("prefix", ['__attribute__((visibility("hidden")))', "static"])
def test_runtime_keeps_to_itself_what_is(load, prefix):
    runtime = load(c(prefix + " int next(void) { return 1; } void* used = next;"))
    assert_undefined(load, c(KERNEL), "next", [runtime])


def test_module_that_is_not_named_is_not_searched(load):
    runtime = load(c(RUNTIME))
    assert load(c(KERNEL), libraries=[runtime]).run() == 1
    assert_undefined(load, c(KERNEL), "next", [])


def test_runtimes_own_dependency_is_searched(load):
    base = load(c(RUNTIME))
    middle = load(c(ANSWER), libraries=[base])
    assert (load(c(KERNEL), libraries=[middle]).run(), base.count()) == (1, 1)


def test_runtimes_shared_library_is_searched(load):
    runtime = load(c(ANSWER), libraries=[shared([returning(5)])])
    assert load(c(KERNEL), libraries=[runtime]).run() == 5


def test_first_named_module_wins(load):
    modules = [load(returning(number)) for number in (1, 2)]
    assert [load(c(KERNEL), libraries=order).run() for order in (modules, modules[::-1])] == [1, 2]


def test_named_module_beats_the_dependency_of_an_earlier_one(load):
    first = load(c(ANSWER), libraries=[load(returning(1))])
    assert load(c(KERNEL), libraries=[first, load(returning(2))]).run() == 2


def test_modules_and_shared_libraries_mix(load):
    source = "int next(void), other(void); EXPORT(run) { return 10 * next() + other(); }"
    libraries = [shared([c("int other(void) { return 2; }")]), load(returning(4)), "-lm"]
    assert load(c(source), libraries=libraries).run() == 42


def test_kernels_own_definition_wins(load):
    assert load([c(KERNEL), returning(9)], libraries=[load(returning(1))]).run() == 9


def test_kernels_own_archive_wins(load, tmp_path):
    objects = [c(KERNEL), archive(tmp_path / "lib.a", [returning(9)])]
    assert load(objects, libraries=[load(returning(1))]).run() == 9


@pytest.mark.orclink_only  # The runtime's own calls reach its definition, so the kernel's must too.
def test_named_module_beats_the_global_scope(load):
    ctypes.CDLL(shared([returning(1)]), ctypes.RTLD_GLOBAL)
    assert load(c(KERNEL), libraries=[load(returning(2))]).run() == 2


def test_weak_reference_finds_the_runtime(load):
    code = c("__attribute__((weak)) int next(void); EXPORT(run) { return next ? next() : -1; }")
    assert (load(code, libraries=[load(returning(3))]).run(), load(code).run()) == (3, -1)


def test_dlsym_finds_the_runtime(load):
    source = """
        #include <dlfcn.h>
        EXPORT(run) { int (*next)(void) = dlsym(RTLD_DEFAULT, "next"); return next ? next() : -1; }
    """
    assert load(c(source, "-O2 -fPIC -D_GNU_SOURCE"), libraries=[load(returning(3))]).run() == 3


@pytest.mark.orclink_only
def test_runtimes_ffi_functions_are_not_the_kernels(load):
    assert not load(c(KERNEL), libraries=[load(c(RUNTIME))]).implements_function("count")


@pytest.mark.parametrize("defined", ["__thread", ""], ids=["thread-local", "ordinary"])
def test_thread_local_that_is_declared_otherwise_is_refused(defined):
    runtime = orclink.load(c(f"{defined} int depth;"))
    code = c(f"extern {'' if defined else '__thread'} int depth; EXPORT(run) {{ return depth; }}")
    refused(code, "depth", "thread-local", libraries=[runtime])


# What may be named


@pytest.mark.parametrize("by", ["itself", "its module"])
def test_library_is_linked_when_it_is_named(by):
    library = orclink.Library()
    library.add(c(RUNTIME))
    named = library if by == "itself" else library.module
    assert orclink.load(c(KERNEL), libraries=[named]).run() == 1


def test_later_kernels_see_what_a_library_has_gained():
    library = orclink.Library()
    library.add(c(RUNTIME))
    first = orclink.load(c(KERNEL), libraries=[library])
    library.add(c("int next(void); __thread int n = 10; int more(void) { return n * next(); }"))
    second = orclink.load(c(KERNEL.replace("next", "more")), libraries=[library])
    assert [first.run(), second.run(), first.run()] == [1, 20, 3]


def test_every_link_of_a_library_may_use_a_module():
    library = orclink.Library(libraries=[orclink.load(c(RUNTIME))])
    for number, name in enumerate(["first", "second"], 1):
        library.add(c(KERNEL.replace("run", name)))
        assert library.module[name]() == number


def test_one_module_needs_no_list():
    assert orclink.load(c(KERNEL), libraries=orclink.load(c(RUNTIME))).run() == 1


def test_root_of_an_import_tree_stands_for_its_library():
    root = orclink.load([c(RUNTIME), embedding(tree([0, 1, 1], [1], [device_node(5), LIBRARY]))])
    assert orclink.load(c(KERNEL), libraries=[root]).run() == 1


def test_module_of_another_loader_is_refused():
    foreign = tvm_ffi.load_module(shared([c(RUNTIME)]))
    refused(c(KERNEL), "orclink", libraries=[foreign], error=(TypeError, ValueError))


def test_inspect_names_the_module_that_supplies_a_symbol():
    runtime = orclink.load(c(RUNTIME), name="the runtime")
    before = footprint()
    report = orclink.inspect(c(KERNEL), libraries=[runtime])
    suppliers = {entry["name"]: entry["library"] for entry in report["imports"]}
    assert report["links"] and "the runtime" in suppliers["next"]
    del runtime
    assert footprint()["live_modules"] == before["live_modules"] - 1


def test_global_function_takes_a_module():
    load = tvm_ffi.get_global_func("orclink.Load")
    runtime = load(str(c(RUNTIME)), None, None, None)
    assert load(str(c(KERNEL)), ["-lm", runtime], None, None).run() == 1


# Lifetime


def noting(name):
    source = """
        namespace { struct Static { ~Static() { note("static_%(name)s"); } } one; }
        __attribute__((destructor)) static void fini() { note("fini_%(name)s"); }
    """
    return cxx(NOTE + source % {"name": name})


@pytest.mark.parametrize("kernel_mode", MODES)
@pytest.mark.parametrize("runtime_mode", MODES)
def test_runtime_outlives_its_last_reference(load, runtime_mode, kernel_mode):
    runtime = load(c(RUNTIME), keep=runtime_mode)
    run = load(c(KERNEL), libraries=[runtime], keep=kernel_mode).get_function("run")
    del runtime
    _filler = reuse_freed_memory(load)
    assert [run(), run()] == [1, 2]


def test_runtime_is_destroyed_after_its_last_kernel(load, tmp_path):
    notes, runtime = Notes(tmp_path), load(noting("runtime"), keep=False)
    kernels = [load(noting(name), libraries=[runtime], keep=False) for name in "ab"]
    del runtime, kernels[0]
    assert notes.take() == "fini_a static_a"
    del kernels[0]
    assert notes.take() == "fini_b static_b fini_runtime static_runtime"


@pytest.mark.parametrize("runtime_mode", MODES)
def test_runtime_is_destroyed_at_exit_after_a_retained_kernel(load, runtime_mode, tmp_path):
    notes = Notes(tmp_path)

    def child():
        load(noting("kernel"), libraries=[load(noting("runtime"), keep=runtime_mode)], keep=True)
        notes.add("exit")

    assert exit_status_of(child) == 0
    assert notes.take() == "exit static_kernel static_runtime fini_kernel fini_runtime"


def test_library_is_destroyed_at_exit_after_a_kernel_that_came_between_its_links(tmp_path):
    notes = Notes(tmp_path)

    def child():
        library = orclink.Library(keep_module_alive=True)
        library.add(noting("early"))
        orclink.load(noting("kernel"), libraries=[library], keep_module_alive=True)
        library.add(noting("late"))
        library.link()

    assert exit_status_of(child) == 0
    order = notes.take().split()
    assert len(order) == 6
    for kind in "static", "fini":
        assert order.index(f"{kind}_kernel") < order.index(f"{kind}_early")


def test_default_retains_a_kernel_that_the_runtime_may_point_into(load):
    registry = "int (*saved)(void); EXPORT(call) { return saved(); }"
    plugin = """
        extern int (*saved)(void);
        static int seven(void) { return 7; }
        __attribute__((constructor)) static void init(void) { saved = seven; }
    """
    runtime = load(c(registry))
    load(c(plugin), libraries=[runtime])
    _filler = reuse_freed_memory(load)
    assert runtime.call() == 7


def test_default_retains_a_runtime_whose_pointer_a_kernel_may_have_returned():
    """The runtime imports nothing and is never called, so by itself it would be freed."""
    runtime = orclink.load(c('const char text[] = "the runtime\'s";'))
    source = """
        extern const char text[];
        int __tvm_ffi_get(void* self, TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
          *result = (TVMFFIAny){.type_index = kTVMFFIOpaquePtr, .v_ptr = (void*)text};
          return 0;
        }
    """
    text = orclink.load(c(source), libraries=[runtime]).get()
    del runtime
    _filler = reuse_freed_memory(load_with_orclink)
    assert ctypes.string_at(text) == b"the runtime's"


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5], ids=str)
def test_diamond_leaves_nothing_in_any_order_of_drops(order):
    before, load = footprint(), load_with_orclink
    modules = {0: load(c(RUNTIME), keep=False)}
    modules |= {side: load(c(KERNEL), libraries=[modules[0]], keep=False) for side in (1, 2)}
    modules[3] = load(c(KERNEL), libraries=[modules[1], modules[2], modules[1]], keep=False)
    for index in order:
        assert all(module.run() > 0 for key, module in modules.items() if key)
        del modules[index]
    assert footprint() == before


def test_failed_load_does_not_hold_the_runtime(load, tmp_path):
    notes, runtime = Notes(tmp_path), load([c(RUNTIME), noting("runtime")], keep=False)
    assert_undefined(load, c(KERNEL + "int absent(void); void* p = absent;"), "absent", [runtime])
    del runtime
    gc.collect()  # The exception's frames refer to the runtime.
    assert notes.take() == "fini_runtime static_runtime"


# Growth


@pytest.mark.fresh_process(timeout=60)
def test_thousands_of_kernels_pay_nothing_for_a_large_runtime():
    """Visiting its symbols at each load would take minutes, and copying them gigabytes."""
    symbols = asm("""
        .data
        .macro define
        .globl symbol\\@
        symbol\\@: .byte 1
        .endm
        .rept 300000
        define
        .endr
    """)
    runtime, code = orclink.load([symbols, c(RUNTIME)]), c(KERNEL).read_bytes()
    before = memory()
    kernels = [orclink.load(code, libraries=[runtime]) for _ in range(10_000)]
    assert [kernel.run() for kernel in kernels] == list(range(1, 10_001))
    assert memory() - before < 200 * MB


@pytest.mark.fresh_process(timeout=60)
def test_long_chain_is_searched_and_dropped():
    before, link = footprint(), c(ANSWER).read_bytes()
    chain = [orclink.load(c(RUNTIME), keep_module_alive=False)]
    for _ in range(3000):
        chain[0] = orclink.load(link, libraries=chain, keep_module_alive=False)
    assert orclink.load(c(KERNEL), libraries=chain, keep_module_alive=False).run() == 1
    on_new_thread(chain.clear)
    assert footprint() == before


@pytest.mark.fresh_process(timeout=60)
def test_ladder_of_diamonds_is_searched_once():
    """There are 2**50 paths to its foot."""
    rung = [orclink.load(c(RUNTIME))]
    for _ in range(50):
        rung = [orclink.load(c(ANSWER), libraries=rung) for _ in range(2)]
    code = c(KERNEL + "__attribute__((weak)) int absent(void); void* p = absent;")
    assert orclink.load(code, libraries=rung).run() == 1
