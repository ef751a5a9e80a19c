"""Apache TVM's kernels, with and without its runtime in the process."""

import numpy as np
import pytest
import tvm_ffi
from kit import require_package
from kit.checks import footprint
from kit.loaders import load_with_orclink
from kit.probes import reuse_freed_memory
from kit.runtimes import open_tvm_runtime

pytestmark = pytest.mark.fresh_process


def values(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, shape).astype(dtype)


def output_of(kernel, *inputs, dtype="float32"):
    """TVM's kernels assume 64-byte alignment, which numpy does not give."""

    def aligned(array):
        space = np.empty(array.nbytes + 64, "uint8")
        view = space[-space.ctypes.data % 64 :][: array.nbytes].view(array.dtype)
        view[:] = array.ravel()
        return view.reshape(array.shape)

    tensors = [aligned(array) for array in (*inputs, np.zeros(inputs[-1].shape, dtype))]
    kernel(*tensors)
    return tensors[-1]


def check_add(module):
    a, b = values(4096), values(4096, seed=1)
    np.testing.assert_array_equal(output_of(module.add, a, b), a + b)


def check_exp_mirror(module):
    a = values(1001)
    np.testing.assert_allclose(output_of(module.exp_mirror, a), np.exp(a) + np.exp(a)[::-1], 1e-5)


def check_casts(module):
    for source, target in (32, 16), (16, 32), (64, 16):
        a, dtype = values(64, dtype=f"float{source}"), f"float{target}"
        cast = module[f"f{source}_to_f{target}"]
        np.testing.assert_array_equal(output_of(cast, a, dtype=dtype), a.astype(dtype))


def check_callback(module):
    seen = []
    tvm_ffi.register_global_func("sample.callback", lambda x: seen.append(x))
    module.notify(4)
    module.notify(9)
    assert seen == [5, 10]


def test_matmul_needs_no_runtime(load, tvm_objects):
    module, a, b = load(tvm_objects / "tvm_matmul.o"), values(128, 128), values(128, 128, seed=1)
    for kernel in module.matmul, module.main:
        np.testing.assert_allclose(output_of(kernel, a, b), a @ b, atol=1e-3)


def test_kernels_use_the_runtime(load, tvm_objects):
    open_tvm_runtime()
    check_add(load(tvm_objects / "tvm_parallel_add.o"))
    check_exp_mirror(load(tvm_objects / "tvm_workspace_exp.o"))
    check_callback(load(tvm_objects / "tvm_callback.o"))


def test_wrong_shape_is_a_value_error(load, tvm_objects):
    with pytest.raises(ValueError, match=r"Invalid a\.shape\[0\]"):
        output_of(load(tvm_objects / "tvm_parallel_add.o").add, values(100), values(4096))


def test_half_casts_without_the_runtime(load, tvm_objects):
    check_casts(load(tvm_objects / "tvm_half_casts.o"))


@pytest.mark.orclink_only
def test_half_casts_avoid_the_runtimes_incompatible_helper(load, tvm_objects):
    open_tvm_runtime()
    check_casts(load(tvm_objects / "tvm_half_casts.o"))


@pytest.mark.orclink_only
def test_callback_needs_no_runtime(load, tvm_objects):
    check_callback(load(tvm_objects / "tvm_callback.o"))


@pytest.mark.orclink_only
def test_backend_slots_name_the_runtime_until_it_arrives(load, tvm_objects):
    parallel = load(tvm_objects / "tvm_parallel_add.o")
    workspace = load(tvm_objects / "tvm_workspace_exp.o")
    with pytest.raises(RuntimeError, match=r"(?s)(?=.*TVMBackendParallelLaunch).*import"):
        check_add(parallel)
    with pytest.raises(RuntimeError, match=r"(?s)(?=.*TVMBackendAllocWorkspace).*import"):
        check_exp_mirror(workspace)
    open_tvm_runtime()
    check_add(parallel)
    check_exp_mirror(workspace)


def test_several_kernels_link_as_one_module(load, tvm_objects):
    """Each brings weak copies of the same slots and helpers."""
    open_tvm_runtime()
    names = "parallel_add", "workspace_exp", "callback"
    module = load([tvm_objects / f"tvm_{name}.o" for name in names])
    for check in check_add, check_exp_mirror, check_callback:
        check(module)


def test_system_library_outlives_its_module(load, tvm_objects):
    a, module = values(16), load(tvm_objects / "tvm_system_lib.o")
    np.testing.assert_array_equal(output_of(module.demo_add_one, a), a + 1)
    del module
    _filler = reuse_freed_memory(load)
    np.testing.assert_array_equal(output_of(tvm_ffi.system_lib("demo_")["add_one"], a), a + 1)


def test_relax_model_without_the_runtime_names_the_missing_kind(tvm_objects):
    with pytest.raises(RuntimeError, match=r"relax\.VMExecutable"):
        load_with_orclink(tvm_objects / "tvm_mlp.tar")


def test_relax_model_runs_in_the_vm(tvm_objects):
    require_package("tvm")
    import tvm
    from tvm import relax

    executable = load_with_orclink(tvm_objects / "tvm_mlp.tar")
    assert executable.kind == "relax.VMExecutable"
    main = relax.VirtualMachine(executable, tvm.cpu())["main"]
    ones = main(tvm.runtime.tensor(np.ones((2, 8), "float32"))).numpy()
    np.testing.assert_array_equal(ones, [[0.3125, -0.1875, -0.0625, -0.25]] * 2)
    x = values(2, 8)
    w1, w2 = (np.arange(128).reshape(8, 16) % 7 - 3) / 4, (np.arange(64).reshape(16, 4) % 5 - 2) / 4
    wanted = np.maximum(x @ w1, 0) @ w2
    np.testing.assert_allclose(main(tvm.runtime.tensor(x)).numpy(), wanted, atol=1e-5)


@pytest.mark.parametrize("runtime", [False, True], ids=["alone", "with runtime"])
def test_ordinary_kernels_are_freed_on_drop(tvm_objects, runtime):
    checks = {"half_casts": check_casts, "callback": check_callback}
    if runtime:
        open_tvm_runtime()
        checks |= {"parallel_add": check_add, "workspace_exp": check_exp_mirror}
    before = footprint()
    for name, check in checks.items():
        check(load_with_orclink(tvm_objects / f"tvm_{name}.o"))
        assert footprint() == before, name
    for name in "matmul", "parallel_add", "workspace_exp":
        with pytest.raises(TypeError):
            load_with_orclink(tvm_objects / f"tvm_{name}.o").main()
        assert footprint() == before, name
