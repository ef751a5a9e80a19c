"""The loader's Python API: a thin layer over its global functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict, cast

import tvm_ffi

from . import _native
from ._arguments import ModuleOwner, as_libraries, as_symbols
from ._inputs import Inputs, call_with_objects

if TYPE_CHECKING:
    from ._arguments import Libraries, Symbols

# Looked up once: tvm-ffi's table has no lock, and another thread's constructor may write to it.
_load = _native.function("Load")
_create = _native.function("LibraryCreate")
_add = _native.function("LibraryAdd")
_link = _native.function("LibraryLink")
_stats = _native.function("Stats")


def load(
    objects: Inputs,
    *,
    libraries: Libraries = (),
    symbols: Symbols | None = None,
    name: str = "",
    keep_module_alive: bool | None = None,
) -> tvm_ffi.Module:
    """Link objects into this process as one module, and run their constructors.

    Args:
        objects: A path or bytes-like, or a sequence of them: objects, archives or TVM's tars.
        libraries: What the module may use without making it global: paths, sonames, `-lNAME` and
            `-LDIR`, and other modules of orclink's.
        symbols: Addresses or ctypes functions, for names that the objects do not define.
        name: What errors and tools call the module. The default is its first object's name.
        keep_module_alive: When the last reference goes, True keeps the module until exit, False
            unloads it, and None unloads it only if nothing can still point into it.

    Raises:
        LinkError: An input is damaged or cannot be linked, or a constructor threw.
        FileNotFoundError: A path does not exist.
    """
    module: tvm_ffi.Module = call_with_objects(
        _load, objects, as_libraries(libraries), name, keep_module_alive, as_symbols(symbols)
    )
    return module


# For tvm_ffi.load_module. The library offers `.o` itself, but only Python unpacks tars.
if tvm_ffi.get_global_func("ffi.Module.load_from_file.tar", allow_missing=True) is None:
    tvm_ffi.register_global_func("ffi.Module.load_from_file.tar", lambda path, _: load(path))


class Library(ModuleOwner):
    """A module that grows. The arguments are those of `load`."""

    __module__ = "orclink"

    def __init__(
        self,
        *,
        libraries: Libraries = (),
        symbols: Symbols | None = None,
        name: str = "",
        keep_module_alive: bool | None = None,
    ) -> None:
        self._module = _create(
            as_libraries(libraries), name, keep_module_alive, as_symbols(symbols)
        )

    @property
    def module(self) -> tvm_ffi.Module:
        """The module itself. Its first lookup after an `add` does `link` first."""
        return self._module

    def add(self, objects: Inputs) -> None:
        """Read, check and stage objects. Nothing runs, and a failure changes nothing."""
        call_with_objects(lambda arguments: _add(self._module, arguments), objects)

    def link(self) -> None:
        """Link what is staged, fill its contexts and run its constructors.

        A failure discards what was staged and leaves what was linked before working.
        """
        _link(self._module)


class Stats(TypedDict):
    """What `stats` returns."""

    live_modules: int
    retained_modules: int
    total_loads: int
    code_bytes: int
    data_bytes: int


def stats() -> Stats:
    """Count this process's modules and the memory that they hold."""
    counts = _stats()
    return cast(Stats, {key: counts[key] for key in Stats.__annotations__})
