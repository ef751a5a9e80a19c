"""lazy=True: each function is compiled at its first call."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import orclink
import orclink_llvm
import pytest
from llvm_testkit import ANSWER, RELAY, clang, entries, export, kernels

BAD_KERNEL = export("bad", 'call void asm sideeffect "no_such_op", ""()\n%value = add i64 0, 0')

STATEFUL = """
typedef long long I64;
static volatile I64 constructed, count;
static _Thread_local I64 visits = 10;
__attribute__((constructor)) static void start(void) { ++constructed; }
__attribute__((noinline)) static double sqrt(double x) { return x / 2; }
__attribute__((noinline)) static I64 next(void) { return 1000 * constructed + ++count + visits++; }
#define EXPORT(name, value) \\
  int __tvm_ffi_##name(void* self, void* args, int n, I64* out) { \\
    out[0] = 1, out[1] = value; \\
    return 0; \\
  }
EXPORT(first, next())
EXPORT(second, next() + sqrt(n + 100))
EXPORT(place, (I64)next)
EXPORT(same_place, (I64)&next)
"""


def counting(ir, **options):
    """The module, and a list that gains an item for each compile."""
    compiles = []

    def note(done, total):
        compiles.extend([total] * (done == total))

    return orclink_llvm.load(ir, lazy=True, progress=note, **options), compiles


@pytest.mark.in_parts
def test_only_a_call_compiles_and_only_once():
    module, compiles = counting(kernels(3))
    functions = [module[f"k{n}"] for n in range(3)]
    assert compiles == [] and not hasattr(module, "absent")
    del module
    assert [functions[n]() for n in (2, 2, 0, 2, 1)] == [2, 2, 0, 2, 1]
    assert compiles == [1, 1, 1]


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_data_constructors_and_thread_locals_exist_once(flags):
    module = orclink_llvm.load(clang(STATEFUL, "-S", "-emit-llvm", "-w", flags), lazy=True)
    assert (module.first(), module.second(), module.first()) == (1011, 1063, 1015)
    assert module.place() == module.same_place()


@pytest.mark.in_parts
def test_shared_helper_is_inlined_into_each_caller_whatever_the_order():
    helper = """@factor = internal constant i64 3
        define internal i64 @helper(i64 %x) {
          %factor = load i64, ptr @factor
          %product = mul i64 %x, %factor
          ret i64 %product }"""
    callers = [export(f"k{n}", f"%value = call i64 @helper(i64 {n})") for n in range(3)]
    module, compiles = counting(helper + "".join(callers))
    assert [module[f"k{n}"]() for n in (2, 0, 1)] == [6, 0, 3]
    assert len(compiles) == 3  # A call that remained would have needed one more.


@pytest.mark.in_parts
def test_wrapper_and_its_kernel_compile_together():
    ir = ""
    for n in range(2):
        ir += f"define internal i64 @kernel{n}() noinline {{ ret i64 {n} }}"
        ir += export(f"k{n}", f"%value = call i64 @kernel{n}()", attributes="noinline optnone")
    module, compiles = counting(ir)
    assert (module.k1(), compiles) == (1, [2])
    assert (module.k0(), compiles) == (0, [2, 2])


@pytest.mark.in_parts
def test_threads_that_meet_share_one_compile():
    module, compiles = counting(kernels(2))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: module[f"k{n % 2}"](), range(16))) == [0, 1] * 8
    assert len(compiles) == 2


@pytest.mark.in_parts
def test_failed_compile_is_raised_by_that_call_and_spares_the_others():
    module = orclink_llvm.load(kernels(2) + BAD_KERNEL, lazy=True)
    for n in range(2):
        with pytest.raises(RuntimeError, match="no_such_op"):
            module["bad"]()
        assert module[f"k{n}"]() == n


@pytest.mark.not_on_windows("it opens an ELF library")
@pytest.mark.parametrize("is_first", [True, False])
def test_failed_link_is_tried_again(is_first, tmp_path):
    name = f"late_{is_first}"
    late = f"declare i64 @{name}()" + export("late", f"%value = call i64 @{name}()")
    module = orclink_llvm.load(ANSWER + late, lazy=True)
    assert is_first or module.answer() == 42
    with pytest.raises(orclink.LinkError, match=name):
        module.late()
    source = f"long {name}(void) {{ return 7; }}"
    (tmp_path / "late.so").write_bytes(clang(source, "-shared", "-fPIC", "-fuse-ld=lld"))
    ctypes.CDLL(str(tmp_path / "late.so"), ctypes.RTLD_GLOBAL)
    assert (module.late(), module.answer()) == (7, 42)


def test_address_and_use_as_a_library_compile_the_rest():
    module = orclink_llvm.load(ANSWER + "define i64 @seven() { ret i64 7 }", lazy=True)
    assert module.answer() == 42
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(orclink.address(module, "seven"))() == 7
    user = "declare i64 @seven()" + export(body="%value = call i64 @seven()")
    supplier = orclink_llvm.load("define i64 @seven() { ret i64 7 }", lazy=True)
    assert orclink_llvm.load(user, libraries=[supplier], lazy=True).answer() == 7


def test_imports_reach_code_that_is_added_later():
    module = orclink_llvm.load(RELAY + kernels(1), lazy=True)
    assert module.k0() == 0
    module.import_module(orclink_llvm.load(ANSWER, lazy=True))
    assert module.relay() == 42


@pytest.mark.in_parts
def test_cache_serves_functions_in_any_order(tmp_path):
    module = orclink_llvm.load(kernels(3), lazy=True, cache_dir=tmp_path)
    assert [module[f"k{n}"]() for n in (0, 1, 2)] == [0, 1, 2]
    stored = entries(tmp_path)
    module = orclink_llvm.load(kernels(3), lazy=True, cache_dir=tmp_path)
    assert [module[f"k{n}"]() for n in (2, 0, 1)] == [2, 0, 1]
    assert len(stored) == 3 and entries(tmp_path) == stored


def test_module_that_stays_whole_is_compiled_at_its_first_call():
    module, compiles = counting(kernels(2) + 'module asm ".text"')
    function = module["k1"]
    assert compiles == []
    assert (function(), module.k0(), compiles) == (1, 0, [1])
