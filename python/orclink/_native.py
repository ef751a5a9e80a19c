"""Opens liborclink.so, which registers the global functions that this package calls."""

from __future__ import annotations

import os

import tvm_ffi

PACKAGE_DIR = os.path.dirname(os.path.abspath(__file__))

tvm_ffi.load_module(os.path.join(PACKAGE_DIR, "lib", "liborclink.so"))


class LinkError(RuntimeError):
    """The input is damaged, is not an object file, or cannot be linked."""

    __module__ = "orclink"


def _redirect_upstream_imports() -> None:
    from ._install import redirect_imports

    redirect_imports()


def _load_tar(path: str, _suffix: str) -> tvm_ffi.Module:
    from . import load

    return load(path)


tvm_ffi.register_error("LinkError", LinkError)
tvm_ffi.register_error("FileNotFoundError", FileNotFoundError)
# orclink::Install calls this, whichever language called it.
tvm_ffi.register_global_func(
    "orclink.RedirectUpstreamImports", _redirect_upstream_imports, override=True
)
# For tvm_ffi.load_module. The library offers `.o` itself, but only Python unpacks tars.
if tvm_ffi.get_global_func("ffi.Module.load_from_file.tar", allow_missing=True) is None:
    tvm_ffi.register_global_func("ffi.Module.load_from_file.tar", _load_tar)


def function(name: str) -> tvm_ffi.Function:
    """The global function `orclink.<name>`."""
    return tvm_ffi.get_global_func(f"orclink.{name}")
