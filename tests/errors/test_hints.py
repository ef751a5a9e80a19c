"""An error gives the likely mend, and no misleading one."""

import bz2
import ctypes
import gzip
import io
import lzma
import zipfile

import orclink
import pytest
from kit import c, cxx, placed, shared
from kit.checks import ANSWER, refused

pytestmark = pytest.mark.fresh_process


def calling(name):
    return c(f'void missing(void) __asm__("{name}"); EXPORT(run) {{ missing(); return 0; }}')


@pytest.mark.parametrize(
    ("name", "mend"),
    [
        ("GOMP_parallel", "pass libgomp"),
        ("omp_get_num_threads", "pass libgomp"),
        ("__kmpc_fork_call", "pass libomp"),
        ("cudaLaunchKernel", "pass libcudart"),
        ("__cudaRegisterFatBinary", "pass libcudart"),
        ("cuLaunchKernel", "pass libcuda.so.1"),
        ("cublasSgemm_v2", "pass libcublas"),
        ("ncclAllReduce", "pass libnccl"),
        ("__cudaRegisterLinkedBinary_0a1b_4_k_cu", "nvcc -dlink"),
        ("_gfortran_st_write", "pass libgfortran"),
    ],
)
def test_runtime_is_named(name, mend):
    refused(calling(name), name, mend)


@pytest.mark.parametrize("name", ["_gfortran_st_write", "plain_function"])
def test_a_wheels_private_copy_of_a_library_is_not_advised(name, tmp_path):
    library = shared([c(f"void {name}(void) {{}}")])
    ctypes.CDLL(placed(library, tmp_path / "site-packages/numpy.libs/libcopy-040039e1.so.5"))
    assert "libcopy" not in refused(calling(name), name)
    ctypes.CDLL(placed(library, tmp_path / "libpublic.so.5"))
    refused(calling(name), name, "libpublic.so.5")


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("kernel.o", content)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed_object_is_called_that(compress, tmp_path):
    path = placed(compress(c(ANSWER).read_bytes()), tmp_path / "kernel.o.z")
    assert "damaged" not in refused(path, "kernel.o.z", "compressed", "unpack it")


def test_rust_name_is_demangled():
    refused(calling("_RNvNtCs1234_7mycrate3foo3bar"), "mycrate::foo::bar")


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("countr", "counter"),
        ("answer", "__tvm_ffi_answer"),
        ("anwser", "__tvm_ffi_answer"),
        ("ns::scale", "_ZN2ns5scaleEf"),
        ("unrelated", None),
    ],
)
def test_misspelt_symbol_gets_a_suggestion(asked, meant):
    scale = cxx("namespace ns { float scale(float x) { return x; } }")
    with pytest.raises(KeyError) as raised:
        orclink.address(orclink.load([c("int counter = 1;" + ANSWER), scale]), asked)
    assert raised.value.args[0].partition("did you mean ")[2] == (f"{meant}?" if meant else "")
