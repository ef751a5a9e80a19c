"""Opens liborclink.so, which registers the global functions that this package calls."""

from __future__ import annotations

import os
from typing import Any

import tvm_ffi

PACKAGE_DIR = os.path.dirname(os.path.abspath(__file__))

tvm_ffi.load_module(os.path.join(PACKAGE_DIR, "lib", "liborclink.so"))


class LinkError(RuntimeError):
    """The input is damaged, is not an object file, or cannot be linked."""

    __module__ = "orclink"


tvm_ffi.register_error("LinkError", LinkError)
tvm_ffi.register_error("FileNotFoundError", FileNotFoundError)


def function(name: str) -> tvm_ffi.Function:
    """The global function `orclink.<name>`."""
    return tvm_ffi.get_global_func(f"orclink.{name}")


def as_plain_data(value: object) -> Any:  # noqa: ANN401
    """The FFI's maps, arrays and strings as Python's."""
    if isinstance(value, tvm_ffi.Map):
        return {str(key): as_plain_data(item) for key, item in value.items()}
    if isinstance(value, tvm_ffi.Array):
        return [as_plain_data(item) for item in value]
    return str(value) if isinstance(value, str) else value
