"""What is done for TVM's IR alone: its wrappers, its passes and its heap addresses."""

import re

import numpy as np
import orclink_llvm
import pytest
from kit import require_package, run

# TVM is imported only in the tests' own processes.
pytestmark = pytest.mark.fresh_process

UNOPTIMISED = {"opt-level": 0}


def entries(folder):
    return {path: path.stat().st_ino for path in folder.glob("llvmcache-*")}


def import_tvm():
    require_package("tvm")
    import tvm

    return tvm


def fused(shape=(64, 64), inputs=2, dtype="float32", may_alias=False, **target):
    """TVM's module for a kernel that computes a * b + a, and adds any further inputs."""
    tvm = import_tvm()
    te = tvm.te
    a, b, *rest = (te.placeholder(shape, dtype, f"in{n}") for n in range(inputs))
    result = te.compute(shape, lambda *i: sum((each[i] for each in rest), a[i] * b[i] + a[i]))
    function = te.create_prim_func([a, b, *rest, result]).with_attr("global_symbol", "kernel")
    if may_alias:
        function = function.without_attr("tirx.noalias")
    return tvm.tirx.build(function, target=tvm.target.Target({"kind": "llvm", **target}))


def result_of(module, dtype="float32"):
    tvm = import_tvm()
    values = np.random.default_rng(0).random((3, 64, 64)).astype(dtype)
    tensors = [tvm.runtime.tensor(each) for each in values]
    module["kernel"](*tensors)
    with pytest.raises(ValueError, match=r"in1\.ndim"):
        module["kernel"](tensors[0], tvm.runtime.tensor(values), tensors[2])
    return tensors[2].numpy()


def is_at_level_0(built):
    ir = orclink_llvm.load(built.inspect_source("ll")).inspect_source("opt")
    group = re.search(r"(?m)^define.*@__tvm_ffi_kernel\(.* (#\d+)", ir)[1]
    return "optnone" in re.search(rf"attributes {group} = .*", ir)[0]


def test_results_are_tvms_to_the_bit_whoever_runs_the_passes():
    host = {"mcpu": import_tvm().target.codegen.llvm_get_system_cpu()}
    cases = [({}, "float32"), ({}, "float16"), (host, "float32"), ({"fast-math": True}, "float32")]
    for target, dtype in cases:
        expected = result_of(built := fused(dtype=dtype, **target), dtype)
        for source in (built, fused(dtype=dtype, **target, **UNOPTIMISED)):
            for lazy in (False, True):
                module = orclink_llvm.load(source.inspect_source("ll"), opt_level=3, lazy=lazy)
                np.testing.assert_array_equal(result_of(module, dtype), expected)
    assert import_tvm().get_global_func("orclink_llvm.FailedSplits")() == 0


@pytest.mark.x86_64
def test_passes_run_in_the_parts_for_the_cpu_that_the_ir_names(tmp_path):
    ir = fused(mcpu="haswell", **UNOPTIMISED).inspect_source("ll")
    (tmp_path / "a.o").write_bytes(code := orclink_llvm.compile(ir, opt_level=3))
    assert re.search(r"vfmadd\d+ps.*%ymm", run(["objdump", "-d", tmp_path / "a.o"]))
    assert orclink_llvm.compile(ir, opt_level=3, threads=1, cache_dir=tmp_path) == code
    assert len(entries(tmp_path)) > 2


def test_wrapper_is_left_unoptimised_only_where_a_call_can_afford_it():
    assert is_at_level_0(fused((2, 2)))
    assert is_at_level_0(fused((512, 512), inputs=7))
    assert not is_at_level_0(fused((2, 2), inputs=7))


def test_export_that_holds_its_inlined_kernel_is_optimised():
    for shape, dtype in [((64, 64), "float32"), ((4,), "int32")]:
        built = fused(shape, dtype=dtype, may_alias=True)
        assert "@kernel_compute_" not in built.inspect_source("ll")
        assert not is_at_level_0(built)


@pytest.mark.x86_64
def test_only_rows_of_consecutive_elements_skip_strength_reduction():
    """Reduction makes a descending index start at 0, so the loop no longer ends at 777."""

    def comparisons(rows=8, stride=1, flags="!0"):
        loops = "".join(
            f"""row{n}:
              %i{n} = phi i64 [1000, %row{n - 1}], [%next{n}, %row{n}]
              %index{n} = mul i64 %i{n}, {stride}
              %at{n} = getelementptr i32, ptr %out, i64 %index{n}
              store volatile i32 0, ptr %at{n}
              %next{n} = add i64 %i{n}, -1
              %more{n} = icmp ne i64 %next{n}, 777
              br i1 %more{n}, label %row{n}, label %row{n + 1}, !llvm.loop !1
            """
            for n in range(1, rows + 1)
        )
        ir = f"""define void @f(ptr %out) {{
            row0: br label %row1\n{loops}row{rows + 1}: ret void }}
            !llvm.module.flags = !{{{flags}}}
            !0 = !{{i32 2, !"tvm_target", !"llvm"}}
            !1 = distinct !{{!1, !2}}
            !2 = !{{!"llvm.loop.unroll.disable"}}"""
        return len(re.findall(r"cmp\w*\s+\$777", orclink_llvm.load(ir).inspect_source("s")))

    assert comparisons() == 8
    assert comparisons(rows=7) == comparisons(stride=3) == comparisons(flags="") == 0


def test_kernel_keeps_its_variables_in_the_debug_information():
    ir = orclink_llvm.load(fused().inspect_source("ll")).inspect_source("opt")
    assert 'DILocalVariable(name: "in0", arg:' in ir and 'in0.type_index"' not in ir


@pytest.mark.parametrize("form", ["ll", "bc"])
def test_kernel_that_is_built_again_is_a_hit(form, tmp_path):
    builds, stored = [fused(**UNOPTIMISED) for _ in range(2)], []
    assert builds[0].inspect_source("ll") != builds[1].inspect_source("ll")
    for built in builds:
        built.write_to_file(str(path := tmp_path / f"kernel.{form}"))
        result_of(orclink_llvm.load(path, opt_level=3, cache_dir=tmp_path))
        stored.append(entries(tmp_path))
    assert stored[0] == stored[1] != {}


def test_relax_vm_compiles_only_the_kernels_that_it_calls():
    tvm = import_tvm()
    from tvm import relax

    builder = relax.BlockBuilder()
    for name, operator in {"grow": relax.op.exp, "shrink": relax.op.tanh}.items():
        x = relax.Var("x", relax.TensorType((8,), "float32"))
        with builder.function(name, [x]):
            builder.emit_func_output(builder.emit(operator(x)))
    program, compiled = tvm.compile(builder.get(), target="llvm").mod, []
    ir = program.imports[0].inspect_source("ll")
    program.clear_imports()
    program.import_module(orclink_llvm.load(ir, lazy=True, progress=lambda *_: compiled.append(1)))
    machine, values = relax.VirtualMachine(program, tvm.cpu()), np.arange(8, dtype="float32")
    for name, expected in {"grow": np.exp, "shrink": np.tanh}.items():
        assert not compiled
        result = machine[name](tvm.runtime.tensor(values)).numpy()
        np.testing.assert_allclose(result, expected(values), rtol=1e-6)
        assert compiled
        compiled.clear()
