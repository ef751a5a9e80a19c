"""Objects, libraries, symbols and a name beside the IR, and orclink's functions on the module."""

import ctypes
import gc
import subprocess

import orclink
import orclink_llvm
import pytest
import tvm_ffi
from llvm_testkit import ANSWER, BAD_ASM, clang, export, need_packages, need_tool, run_python

CALLER = "declare i64 @supplied()" + export(body="%value = call i64 @supplied()")
SUPPLIER = "define i64 @supplied() { ret i64 7 }\n@counter = global i64 5"


@pytest.fixture
def folder(tmp_path):
    """Holds `supplied` in supplier.o, libstatic.a and libshared.so."""
    (tmp_path / "supplier.o").write_bytes(
        clang("long long supplied(void) { return 7; }", "-c", "-fPIC")
    )
    subprocess.run([need_tool("ar"), "qcs", "libstatic.a", "supplier.o"], cwd=tmp_path, check=True)
    link = [need_tool("gcc"), "-shared", "supplier.o", "-o", "libshared.so"]
    subprocess.run(link, cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.not_on_windows("it links with gcc")
@pytest.mark.parametrize(
    "inputs",
    [
        {"objects": "supplier.o"},
        {"objects": ["libstatic.a"]},
        {"libraries": "./libshared.so"},
        {"libraries": ["-L.", "-lshared"]},
        {"libraries": ["-L..", "-L.", "-lstatic"]},
    ],
    ids=str,
)
def test_relative_paths_are_fixed_at_load(inputs, folder, monkeypatch):
    monkeypatch.chdir(folder)
    module = orclink_llvm.load(CALLER, **inputs)
    monkeypatch.chdir("/")
    assert module.answer() == 7


@pytest.mark.not_on_windows("it links with gcc")
def test_objects_may_be_bytes_and_may_export_and_use_the_ir(folder):
    source = "long long supplied(void); int __tvm_ffi_own(void* s, void* a, int n, long long* out)"
    source += "{ out[0] = 1; out[1] = supplied(); return 0; }"
    module = orclink_llvm.load(SUPPLIER, objects=clang(source, "-c", "-fPIC"))
    assert module.implements_function("own") and module.own() == 7
    assert not module.implements_function("other")


@pytest.mark.not_on_windows("it links with gcc")
def test_whole_archive(folder, monkeypatch):
    monkeypatch.chdir(folder)
    module = orclink_llvm.load(ANSWER, objects=[orclink.whole_archive("libstatic.a")])
    monkeypatch.chdir("/")
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(orclink.address(module, "supplied"))() == 7


def test_callback_is_kept_alive():
    module = orclink_llvm.load(
        CALLER, symbols={"supplied": ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: 11)}
    )
    gc.collect()
    function = module["answer"]
    del module
    gc.collect()
    others = [ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: -1) for _ in range(100)]
    assert function() == 11 and others


@pytest.mark.parametrize("lazy", [False, True])
def test_resolver_is_asked_once_for_what_the_module_lacks(lazy):
    asked = []

    def resolve(name):
        asked.append(name)
        return ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: 11)

    ir = CALLER + export("again", "%value = call i64 @supplied()")
    module = orclink_llvm.load(ir, symbols=resolve, lazy=lazy)
    assert module.answer() == 11
    gc.collect()
    assert module.again() == 11 and asked == ["supplied"]


def test_wrong_symbol_is_refused_at_load():
    with pytest.raises(TypeError, match="supplied"):
        orclink_llvm.load(CALLER, symbols={"supplied": "seven"})


@pytest.mark.not_on_windows("it links with gcc")
def test_modules_are_libraries_in_both_directions(folder):
    for supplier in (orclink.load(folder / "supplier.o"), orclink_llvm.load(SUPPLIER)):
        assert orclink_llvm.load(CALLER, libraries=[supplier]).answer() == 7
    orclink_llvm.load(CALLER).write_to_file(str(folder / "caller.o"))
    assert orclink.load(folder / "caller.o", libraries=[orclink_llvm.load(SUPPLIER)]).answer() == 7


def test_cache_holds_only_the_irs_own_code(tmp_path):
    for value in (1, 2):
        symbols = {"supplied": ctypes.CFUNCTYPE(ctypes.c_int64)(lambda value=value: value)}
        assert orclink_llvm.load(CALLER, symbols=symbols, cache_dir=tmp_path).answer() == value
    assert len(list(tmp_path.glob("llvmcache-*"))) == 1


def test_address_compiles_first():
    module = orclink_llvm.load(SUPPLIER)
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(orclink.address(module, "supplied"))() == 7
    assert ctypes.c_int64.from_address(orclink.address(module, "counter")).value == 5
    with pytest.raises(KeyError, match="absent"):
        orclink.address(module, "absent")
    with pytest.raises(RuntimeError, match="no_such_op"):
        orclink.address(orclink_llvm.load(BAD_ASM), "__tvm_ffi_answer")


@pytest.mark.not_on_windows("it links with gcc")
def test_loaded_module_is_the_loaders_own(folder):
    loaded = tvm_ffi.get_global_func("orclink_llvm.LoadedModule")
    module = orclink_llvm.load(ANSWER)
    assert loaded(module).kind != "llvm" and loaded(module).same_as(loaded(module))
    assert loaded(module).answer() == 42
    assert loaded(orclink.load(folder / "supplier.o")) is None


def test_name_reaches_errors_and_describe():
    assert orclink.describe(orclink_llvm.load(ANSWER, name="oracle"))["name"] == "oracle"
    with pytest.raises(ValueError, match=r"^oracle:1:1"):
        orclink_llvm.load("nonsense", name="oracle")
    with pytest.raises(RuntimeError, match="cannot compile oracle"):
        orclink_llvm.load(BAD_ASM, name="oracle").get_function("answer")


@pytest.mark.parametrize("setup", ["", "orclink.install()"])
def test_link_error_names_the_module(setup, tmp_path):
    (tmp_path / "caller.ll").write_text(CALLER)
    script = f"""
        import orclink
        {setup}
        path = Path(sys.argv[1])
        cases = [(path, "", str(path)), (path.read_text(), "", "<ir>"), (path, "oracle", "oracle")]
        for ir, name, called in cases:
            try:
                orclink_llvm.load(ir, name=name).answer()
            except orclink.LinkError as error:
                assert called in str(error) and "supplied" in str(error), error
                assert "<bytes" not in str(error), error
            else:
                raise AssertionError("nothing was raised")
    """
    run_python(script, tmp_path / "caller.ll")


def test_with_only_upstream_each_argument_asks_for_orclink():
    need_packages("tvm_ffi_orcjit")
    run_python("""
        only_loader("tvm_ffi_orcjit")
        options = dict(objects="o", libraries=["-lm"], symbols={"a": 1}, name="n", lazy=True)
        for key, value in options.items():
            assert "need orclink" in error_of(lambda: orclink_llvm.load(ANSWER, **{key: value}))
        assert orclink_llvm.load(ANSWER, objects=[], libraries=(), symbols={}).answer() == 42
        load = tvm_ffi.get_global_func("orclink_llvm.Load")
        module = load(ANSWER, 2, None, None, None, None, ["libm.so.6"])
        assert "need orclink" in error_of(lambda: module["answer"])
    """)


@pytest.mark.parametrize("imports", ["tvm_ffi_orcjit, orclink", "orclink, tvm_ffi_orcjit"])
def test_upstream_takes_no_module_from_an_orclink_that_is_imported(imports):
    need_packages("tvm_ffi_orcjit")
    run_python(f"""
        import {imports}
        module = orclink_llvm.load(ANSWER)
        assert module.answer() == 42 and orclink.stats()["total_loads"] == 1
        assert orclink.address(module, "__tvm_ffi_answer")
    """)


@pytest.mark.not_on_windows("it links with gcc")
@pytest.mark.parametrize("form", ["object", "whole archive", "thin archive"])
def test_objects_are_read_by_load(form, tmp_path):
    path, modules = tmp_path / "variant.o", []
    for value in (8, 16, 32):
        path.write_bytes(clang(f"long long supplied(void) {{ return {value}; }}", "-c", "-fPIC"))
        item, archive = path, tmp_path / "variant.a"
        if form != "object":
            flags = "rcsT" if form == "thin archive" else "rcs"
            subprocess.run([need_tool("ar"), flags, archive, path], check=True)
            item = orclink.whole_archive(archive)
        modules.append(orclink_llvm.load(CALLER, objects=[item]))
    path.unlink()
    assert [module.answer() for module in modules] == [8, 16, 32]


def test_absent_object_is_reported_by_load(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.o"):
        orclink_llvm.load(CALLER, objects=[tmp_path / "absent.o"])


@pytest.mark.parametrize("is_used", [True, False])
def test_chain_of_modules_needs_no_deep_stack(is_used):
    run_python(f"""
        import threading
        def chain():
            module = orclink_llvm.load("define i64 @f0() {{ ret i64 0 }}")
            for n in range(1, 400):
                ir = f"declare i64 @f{{n - 1}}()\\ndefine i64 @f{{n}}() {{{{"
                ir += f"%x = call i64 @f{{n - 1}}() %y = add i64 %x, 1 ret i64 %y }}}}"
                module = orclink_llvm.load(ir, libraries=[module], opt_level=0)
            last = "declare i64 @f399()" + export(body="%value = call i64 @f399()")
            module = orclink_llvm.load(last, libraries=[module])
            results.append(module.answer() if {is_used} else 399)
        results = []
        threading.stack_size(96 << 10)
        thread = threading.Thread(target=chain)
        thread.start()
        thread.join()
        assert results == [399]
    """)
