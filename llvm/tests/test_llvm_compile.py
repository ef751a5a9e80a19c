"""compile(), progress, unloading and the optimised IR."""

import ctypes
import threading

import orclink
import orclink_llvm
import pytest
from llvm_testkit import ANSWER, BAD_ASM, bitcode_of, export, kernels, object_of, run_python


def test_compile_gives_what_write_to_file_does(tmp_path):
    (tmp_path / "a.ll").write_text(kernels(3))
    code = orclink_llvm.compile(kernels(3))
    assert type(code) is bytes and orclink.load(code).k2() == 2
    assert code == object_of(kernels(3), tmp_path) == orclink_llvm.compile(tmp_path / "a.ll")
    assert orclink.load(orclink_llvm.compile(bitcode_of(ANSWER, tmp_path))).answer() == 42


def test_compile_needs_no_loader():
    run_python("""
        assert orclink_llvm.compile(ANSWER).startswith(OBJECT_START)
        assert not {"orclink", "tvm_ffi_orcjit"} & set(sys.modules)
    """)


def test_compile_raises_as_load_and_lookup_do(tmp_path):
    with pytest.raises(ValueError, match="<ir>:1:1"):
        orclink_llvm.compile("nonsense")
    with pytest.raises(RuntimeError, match=r"(?s)cannot compile <ir>.*no_such_op"):
        orclink_llvm.compile(BAD_ASM)
    with pytest.raises(FileNotFoundError):
        orclink_llvm.compile(tmp_path / "absent.ll")
    with pytest.raises(TypeError, match="progress"):
        orclink_llvm.compile(ANSWER, progress=1)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%r = va_arg ptr %args, {i64, i64}", "va_arg of an aggregate"),
        ('%r = call i64 asm sideeffect "", "=m,~{memory}"()', "memory output"),
        ('call void asm sideeffect "", "r,r"(i64 0, [2 x i8] poison)', "aggregate as an operand"),
        ("%r = call i32 @llvm.nvvm.read.ptx.sreg.clock()", "llvm.nvvm"),
        ("%r = call <2 x i64> @llvm.fptosi.sat(float 1.0)", "with operands that"),
    ],
)
def test_ir_that_would_crash_llvm_is_refused(body, reason):
    with pytest.raises(RuntimeError, match=reason):
        orclink_llvm.compile(export(body=f"{body}\n%value = add i64 0, 0"), opt_level=0)


def test_cells_of_a_session_use_each_other():
    library = orclink.Library()
    library.add(orclink_llvm.compile("@total = global i64 0"))
    for n in range(1, 5):
        body = (
            f"%old = load i64, ptr @total\n%value = add i64 %old, {n}\nstore i64 %value, ptr @total"
        )
        library.add(orclink_llvm.compile("@total = external global i64" + export(f"c{n}", body)))
        assert library.module[f"c{n}"]() == n * (n + 1) // 2


@pytest.mark.parametrize(
    "ir", [ANSWER, pytest.param(kernels(8), marks=pytest.mark.in_parts)], ids=["whole", "parts"]
)
def test_progress_counts_up_on_the_callers_thread(ir, tmp_path):
    for is_warm in (False, True):
        calls = []

        def note(done, total, calls=calls):
            calls.append((done, total, threading.get_ident()))

        orclink_llvm.compile(ir, progress=note, cache_dir=tmp_path)
        total = 1 if is_warm or ir == ANSWER else 8
        assert calls == [(n, total, threading.get_ident()) for n in range(total == 1, total + 1)]


@pytest.mark.in_parts
def test_exception_of_progress_stops_the_compile_and_the_next_lookup_works():
    def give_up_once(done, total):
        if done == 2 and not raised:
            raised.append(True)
            raise ZeroDivisionError("enough")

    raised = []
    module = orclink_llvm.load(kernels(8), progress=give_up_once)
    with pytest.raises(Exception, match="enough"):
        module.get_function("k7")
    assert module.k7() == 7


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("keep", "left"), [(False, 0), (None, 1), (True, 1)])
def test_keep_module_alive_decides_on_a_module_whose_address_was_taken(keep, left, lazy):
    before = orclink.stats()["live_modules"]
    module = orclink_llvm.load("define i64 @f() { ret i64 7 }", keep_module_alive=keep, lazy=lazy)
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(orclink.address(module, "f"))() == 7
    del module
    assert orclink.stats()["live_modules"] - before == left


def test_optimised_ir_is_what_the_code_generator_gets():
    module = orclink_llvm.load(ANSWER)
    optimised = module.inspect_source("opt")
    assert "store i64 42" in optimised and "add i64 40, 2" in module.inspect_source("ll")
    assert orclink_llvm.load(optimised).answer() == module.answer() == 42
    assert "add i64 40, 2" in orclink_llvm.load(ANSWER, opt_level=0).inspect_source("opt")
