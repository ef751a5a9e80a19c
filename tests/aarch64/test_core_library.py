"""The C API's library, which has its own copy of the loader."""

import ctypes

from kit import c, require_package


class Input(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("flags", ctypes.c_uint),
    )


def test_core_library_finds_the_compilers_helpers():
    counter = c("long n = 41; long next(void) { return __atomic_add_fetch(&n, 1, 5); }")
    assert b"__aarch64_ldadd8_acq_rel" in counter.read_bytes()
    core = ctypes.CDLL(require_package("orclink") / "lib" / "liborclink_core.so")
    core.orclink_open.restype = core.orclink_symbol.restype = ctypes.c_void_p
    core.orclink_error.restype = ctypes.c_char_p
    source = Input(bytes(counter))
    image = ctypes.c_void_p(core.orclink_open(ctypes.byref(source), ctypes.c_size_t(1), None))
    assert image, core.orclink_error()
    assert ctypes.CFUNCTYPE(ctypes.c_long)(core.orclink_symbol(image, b"next"))() == 42
    core.orclink_close(image)
