"""Link TVM-FFI object files into the running process.

Importing a file takes longer than loading a kernel. So only what the usual load needs is here, and
the rest is imported on demand.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from . import _native
from ._native import LinkError, tvm_ffi

if TYPE_CHECKING:
    from . import tvm as tvm
    from ._arguments import Libraries, Symbols
    from ._describe import Stats, address, describe, modules
    from ._inputs import Inputs, whole_archive
    from ._inspect import inspect
    from ._install import install
    from ._library import Library
    from ._symbolize import symbolize

__version__ = "0.1.0"
__all__ = [
    "Library",
    "LinkError",
    "address",
    "describe",
    "inspect",
    "install",
    "load",
    "modules",
    "stats",
    "symbolize",
    "whole_archive",
]
_FILES = {
    "Library": "_library",
    "address": "_describe",
    "describe": "_describe",
    "inspect": "_inspect",
    "install": "_install",
    "modules": "_describe",
    "symbolize": "_symbolize",
    "whole_archive": "_inputs",
}


def load(
    objects: Inputs,
    *,
    libraries: Libraries = (),
    symbols: Symbols | None = None,
    mmap: bool = False,
    name: str = "",
    keep_module_alive: bool | None = None,
) -> tvm_ffi.Module:
    """Link objects into this process as one module, and run their constructors.

    Args:
        objects: A path or bytes-like, or a sequence of them: objects, archives or TVM's tars.
        libraries: What the module may use without making it global: paths, sonames, `-lNAME` and
            `-LDIR`, and other modules of orclink's.
        symbols: Addresses or ctypes functions, for names that the objects do not define.
        mmap: Large constants may stay backed by their file, and so be shared between processes.
            The file must then not be rewritten in place.
        name: What errors and tools call the module. The default is its first object's name.
        keep_module_alive: When the last reference goes, True keeps the module until exit, False
            unloads it, and None unloads it only if nothing can still point into it.

    Raises:
        LinkError: An input is damaged or cannot be linked, or a constructor threw.
        FileNotFoundError: A path does not exist.
    """
    if type(objects) is not str and isinstance(objects, os.PathLike):
        objects = os.fsdecode(objects)
    if symbols is None and _is_usual(objects, libraries):
        try:
            module: tvm_ffi.Module = _native.load(
                objects, libraries or None, name, keep_module_alive, None, mmap
            )
            return module
        except LinkError:
            if not _native.is_packed(objects):
                raise
    load_any = _native.import_part("_general_load").load_any
    return cast(
        "tvm_ffi.Module", load_any(objects, libraries, name, keep_module_alive, symbols, mmap)
    )


def stats() -> Stats:
    """Count this process's modules and the memory that they hold."""
    counts = _native.stats()
    keys = "live_modules", "retained_modules", "total_loads", "code_bytes", "data_bytes"
    return cast("Stats", {key: counts[key] for key in keys})


def _is_usual(objects: object, libraries: object) -> bool:
    """Whether they are one object and a list of words, which the FFI can carry as they are."""
    if type(objects) is str and objects.endswith((".o", ".obj")):
        text = objects
    elif type(objects) is bytes and not objects.startswith(b"!<"):
        text = ""
    else:
        return False
    if type(libraries) is not tuple and type(libraries) is not list:
        return False
    try:
        text += "".join(libraries)
    except TypeError:
        return False
    return text.isascii() and "\0" not in text


def _redirect_upstream_imports() -> None:
    _native.import_part("_install").redirect_imports()


# orclink::Install calls this, whichever language called it.
tvm_ffi.register_global_func(
    "orclink.RedirectUpstreamImports", _redirect_upstream_imports, override=True
)
# For tvm_ffi.load_module. The library offers `.o` itself, but only Python unpacks tars.
if tvm_ffi.get_global_func("ffi.Module.load_from_file.tar", allow_missing=True) is None:
    tvm_ffi.register_global_func("ffi.Module.load_from_file.tar", lambda path, _: load(path))

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "tvm":  # Not in __all__, or `from orclink import *` would hide TVM itself.
            return _native.import_part("tvm")
        if name not in _FILES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(_native.import_part(_FILES[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "tvm"})
