"""Cost grows no faster than the job.

Where time is the cost, the job is so large that a faster growth would take many times the timeout.
"""

import ctypes
import itertools
import resource

import orclink
import pytest
from kit import NEW_CLANG, archive, asm, c, cxx, shared
from kit.checks import ANSWER, refused
from kit.process import MB, limited, mappings, memory

pytestmark = pytest.mark.fresh_process(timeout=40)

PREFIX = "fused" + "_add_multiply" * 150


def defining(names):
    return asm(".data\n" + "".join(f'.globl "{name}"\n"{name}": .byte 0\n' for name in names))


def needing(names):
    return asm(".data\n" + "".join(f'.quad "{name}"\n' for name in names))


# Errors

SPELLINGS = {
    "a long prefix": lambda i, word: f"{PREFIX}_{i}_{word}",
    "a long suffix": lambda i, word: f"{word}_{i}_{PREFIX}",
    "a long C++ name": lambda i, word: f"_Z{len(PREFIX) + 11}{PREFIX}{i:05}{word}v",
}


@pytest.mark.parametrize("where", ["object", "archive"])
@pytest.mark.parametrize("sharing", SPELLINGS)
def test_hints_among_names_that_share(sharing, where, tmp_path):
    spell = SPELLINGS[sharing]
    defined = defining(spell(i, "kernel") for i in range(5000))
    defined = archive(tmp_path / "kernels.a", [defined]) if where == "archive" else defined
    refused([needing(spell(i, "launch") for i in range(50)), defined], "50 undefined symbols")


def test_hints_among_names_of_a_megabyte():
    name = "k" * MB
    objects = [needing([f"a{name}b"]), defining(f"{i}{name}{i}" for i in "cdefg")]
    refused(objects, "1 undefined symbol")


def test_a_hundred_thousand_undefined_symbols_among_as_many_defined():
    objects = [make(f"{word}_{i}" for i in range(100_000)) for make, word in
               ((needing, "wanted"), (defining, "wonted"))]  # fmt: skip
    refused(objects, ("100000 undefined", "100,000 undefined"))


def exploding(text):
    """Forty levels of Pair<T, T> mangle to 300 bytes and demangle to terabytes."""
    levels = "".join(f"using T{i + 1} = Pair<T{i}, T{i}>;\n" for i in range(40))
    source = f"template <class, class> struct Pair; using T0 = int; {levels} {text}"
    return cxx(source, compiler=NEW_CLANG)


DEFINED = "int deep(T40*) { return 1; }"
ERRORS_THAT_NAME = {
    "an undefined symbol": (["int deep(T40*); void* used = (void*)deep;"], "undefined"),
    "its user": (["int absent(); int deep(T40*) { return absent() + 1; }"], "absent"),
    "a duplicate": ([DEFINED, DEFINED], "duplicate"),
    "another signature": (["int deep(int); void* used = (void*)deep;", DEFINED], "undefined"),
}


@pytest.mark.parametrize("role", ERRORS_THAT_NAME)
def test_deeply_nested_template_name_as(role):
    sources, fact = ERRORS_THAT_NAME[role]
    objects, before = [exploding(source) for source in sources], memory("VmHWM")
    with limited(resource.RLIMIT_AS, memory("VmSize") + 1024 * MB):
        assert len(refused(objects, fact, "deep")) < 100_000
    assert memory("VmHWM") - before < 100 * MB


def test_deeply_nested_template_name_in_reports():
    code = exploding(
        "__attribute__((constructor)) void deep(T40*) {} EXPORT(address) { return (long)deep; }"
    )
    with limited(resource.RLIMIT_AS, memory("VmSize") + 1024 * MB):
        (constructor,) = orclink.inspect(code)["constructors"]
        module = orclink.load(code)
        names = constructor, orclink.symbolize(module.address()).function
    assert all("deep" in name and len(name) < 100_000 for name in names)


@pytest.mark.parametrize("level", ["P", "1aI", "PF"], ids=["pointer", "template", "function"])
def test_name_nested_too_deeply_for_a_stack(level):
    depth = 200_000
    closing = "" if level == "P" else "E" if level == "1aI" else "vE"
    refused(needing([f"_Z4deep{level * depth}i{closing * depth}"]), "1 undefined symbol", "deep")


# Archives


@pytest.mark.parametrize("members", [1, 100])
def test_common_symbols_repeated_in_an_archive(members, tmp_path):
    """An object and the members declare the same tentative variables, as from one header."""
    count = 150_000
    names = [f".comm cell{i}, 8, 8\n" for i in range(count)]
    commons = asm("".join(names))
    member = commons if members == 1 else asm("".join(names[:5000]))
    library = archive(tmp_path / "cells.a", [member] * members)
    user = c(f"extern long cell{count - 1}; EXPORT(run) {{ return ++cell{count - 1}; }}")
    assert orclink.load([user, commons, library]).run() == 1


@pytest.mark.parametrize("given_as", ["path", "bytes"])
def test_archive_given_at_every_add_is_held_once(given_as, tmp_path):
    members = [c("int helper(void) { return 7; }"), asm(".data\n.globl big\nbig: .fill 4 << 20")]
    runtime = archive(tmp_path / "runtime.a", members)
    runtime = runtime.read_bytes() if given_as == "bytes" else runtime
    image = c("int helper(void); EXPORT(fNNN) { return helper(); }").read_bytes()
    library = orclink.Library()
    for number in range(100):
        if number == 5:
            before = memory()
        library.add([image.replace(b"NNN", b"%03d" % number), runtime])
        assert library.module[f"f{number:03}"]() == 7
    assert memory() - before < 40 * MB


def test_archive_that_changed_between_adds_is_read_again(tmp_path):
    library, path = orclink.Library(), tmp_path / "runtime.a"
    for name, value in ("one", 1), ("two", 2):
        path.unlink(missing_ok=True)
        archive(path, [c(f"int get_{name}(void) {{ return {value}; }}")])
        library.add([c(f"int get_{name}(void); EXPORT({name}) {{ return get_{name}(); }}"), path])
        assert library.module[name]() == value


# Memory and mappings


def test_library_past_768_mib_keeps_growing_cheaply():
    """Its data is untouched. Small additions still share their mappings."""
    source = "static char space[%d]; EXPORT(fNNNN) { return ++space[ARG(0)]; }"
    large, small = (c(source % size).read_bytes() for size in (16 * MB, 16 << 10))
    library = orclink.Library()
    for number, image in enumerate([large] * 52 + [small] * 3000):
        if number == 52:
            before = len(mappings())
        library.add(image.replace(b"NNNN", b"%04d" % number))
        assert library.module[f"f{number:04}"](0) == 1
    assert len(mappings()) - before < 300


@pytest.mark.parametrize(("code", "data"), [(500_000, 30_000), (3000, 500_000)], ids=str)
def test_sparse_survivors_hold_little_memory(code, data):
    """Of 1,000 modules of half a megabyte, every 50th is kept, and those need 11 MB."""
    kernel = c(f"""
        __asm__(".pushsection .text; .fill {code}, 1, 0xff; .popsection");
        static char state[{data}] = {{1}};
        EXPORT(run) {{ return ++state[ARG(0)]; }}
    """)
    assert orclink.load(kernel).run(0) == 2
    before = memory()
    modules = [orclink.load(kernel) for _ in range(1000)][::50]
    assert orclink.load(kernel).run(0) == 2
    assert [module.run(0) for module in modules] == [2] * 20
    assert memory() - before < 40 * MB


# Thread-locals

THREAD_LOCAL = "static __thread int n = 1; EXPORT(run) { return ++n; }"


def counter_of_tls_blocks():
    """A function that says how many of the dynamic loader's objects have thread-locals."""
    source = """
        #include <link.h>
        static int add(struct dl_phdr_info* info, size_t size, void* total) {
          *(int*)total += info->dlpi_tls_modid != 0;
          return 0;
        }
        int count(void) { int total = 0; dl_iterate_phdr(add, &total); return total; }
    """
    return ctypes.CDLL(str(shared([c(source, "-O2 -fPIC -D_GNU_SOURCE")]))).count


def test_later_loads_each_close_a_few_dropped_carriers():
    """Each dlclose walks all the open libraries, so closing thousands would stall one load."""
    code, plain, count = c(THREAD_LOCAL), c(ANSWER), counter_of_tls_blocks()
    at_start = count()
    modules = [orclink.load(code, keep_module_alive=False) for _ in range(400)]
    counts = [count()]
    modules.clear()
    for _ in range(400):
        assert orclink.load(plain).answer() == 42
        counts.append(count())
    assert max(a - b for a, b in itertools.pairwise(counts)) <= 32
    assert counts[-1] == at_start


def test_dropped_carriers_do_not_pile_up():
    code, count = c(THREAD_LOCAL), counter_of_tls_blocks()
    at_start = count()
    for _ in range(30):
        modules = [orclink.load(code, keep_module_alive=False) for _ in range(20)]
        assert {module.run() for module in modules} == {2}
        modules.clear()
    assert count() - at_start <= 40
