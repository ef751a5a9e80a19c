"""Apache TVM's kernels, as it compiles them for Windows."""

import ctypes
import os
import tarfile

import numpy as np
import orclink.tvm
import pytest
import tvm_ffi
from kit import SAMPLES, require_package
from kit.checks import footprint
from kit.loaders import load_with_orclink
from producers.test_tvm import check_add, check_callback, check_casts, output_of, values


@pytest.fixture(autouse=True, scope="module")
def _tvms_runtime():
    """It has the thread pool, and a __truncdfhf2 with another calling convention."""
    ctypes.CDLL(str(require_package("tvm") / "lib" / "tvm_runtime.dll"))


def test_matmul(load):
    a, b = values(128, 128), values(128, 128, seed=1)
    module = load(SAMPLES / "tvm_matmul.obj")
    for kernel in module.matmul, module.main:
        np.testing.assert_allclose(output_of(kernel, a, b), a @ b, atol=1e-3)


def test_parallel_add(load):
    module = load(SAMPLES / "tvm_parallel_add.obj")
    check_add(module)
    with pytest.raises(ValueError, match=r"Invalid a\.shape\[0\]"):
        output_of(module.add, values(100), values(4096))


def test_callback(load):
    check_callback(load(SAMPLES / "tvm_callback.obj"))


@pytest.mark.orclink_only
def test_half_casts(load):
    check_casts(load(SAMPLES / "tvm_half_casts.obj"))


def test_kernels_are_freed_on_drop():
    before = footprint()
    checks = {"half_casts": check_casts, "callback": check_callback, "parallel_add": check_add}
    for name, check in checks.items():
        check(load_with_orclink(SAMPLES / f"tvm_{name}.obj"))
        assert footprint() == before, name


def test_tvm_ffi_loads_an_obj_file():
    check_add(tvm_ffi.load_module(SAMPLES / "tvm_parallel_add.obj"))


def test_tvm_loads_what_it_exported_with_no_linker(tmp_path):
    import tvm
    from samples.tvm_kernels import parallel_add

    def pack(output, files):  # TVM's own way runs tar.exe, which Wine lacks.
        with tarfile.open(output, "w:gz") as tar:
            for file in files:
                tar.add(file, os.path.basename(file))

    compiled = tvm.tirx.build(parallel_add(), target="llvm")
    compiled.export_library(str(tmp_path / "add.tar"), fcompile=pack)
    orclink.tvm.enable()
    try:
        check_add(tvm.runtime.load_module(tmp_path / "add.tar"))
    finally:
        orclink.tvm.disable()
