"""Link TVM-FFI object files into the running process."""

from __future__ import annotations

import ctypes
import importlib
import operator
from typing import TYPE_CHECKING, SupportsIndex

import tvm_ffi

from ._arguments import (
    ModuleOwner,
    as_libraries,
    as_module,
    as_objects,
    as_plain_data,
    as_symbols,
    whole_archive,
)
from ._arguments import link_arguments as link_arguments  # For packages that call orclink.Load.
from ._core import LinkError, functions

if TYPE_CHECKING:
    from . import tvm as tvm  # Not in __all__, or `from orclink import *` would hide TVM itself.
    from ._arguments import AnyModule, Inputs, Libraries, Symbols
    from ._reports import Description, Location, Report, Stats

__version__ = "0.2.0"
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
        symbols: Addresses or ctypes functions, for names that the objects do not define: a
            mapping, or a function from a name to an address, a ctypes function or None.
        mmap: Large constants may stay backed by their file, and so be shared between processes.
            The file must then not be rewritten in place.
        name: What errors and tools call the module. The default is its first object's name.
        keep_module_alive: When the last reference goes, True keeps the module until exit, and
            False unloads it. None unloads it only if its code has never run, or is a CPU kernel
            that TVM, TIRx or CuTe DSL generated.

    Raises:
        LinkError: An input is damaged or cannot be linked, or a constructor threw.
        FileNotFoundError: A path does not exist.
    """
    module: tvm_ffi.Module = functions["Load"](
        as_objects(objects),
        as_libraries(libraries),
        name,
        keep_module_alive,
        None if symbols is None else as_symbols(symbols),
        mmap,
    )
    return module


class Library(ModuleOwner):
    """A module that grows. The arguments are those of `load`."""

    def __init__(
        self,
        *,
        libraries: Libraries = (),
        symbols: Symbols | None = None,
        mmap: bool = False,
        name: str = "",
        keep_module_alive: bool | None = None,
    ) -> None:
        self._module = functions["LibraryCreate"](
            as_libraries(libraries), name, keep_module_alive, as_symbols(symbols), mmap
        )

    @property
    def module(self) -> tvm_ffi.Module:
        """The module itself. Its first lookup after an `add` calls `link` first."""
        return self._module

    def add(self, objects: Inputs) -> None:
        """Read, check and stage objects. Nothing runs, and a failure changes nothing."""
        functions["LibraryAdd"](self._module, as_objects(objects))

    def link(self) -> None:
        """Link what is staged, fill its contexts and run its constructors.

        A failure discards what was staged and leaves what was linked before working.
        """
        functions["LibraryLink"](self._module)


def address(module: AnyModule, name: str) -> int:
    """The address of a global function or variable, named as in C.

    This retains the module, unless it was loaded with `keep_module_alive=False`.

    Raises:
        KeyError: The module has no such symbol.
        ValueError: The symbol is a thread-local.
    """
    found: int = functions["Address"](as_module(module), name)
    return found % (1 << 64)


def describe(module: AnyModule) -> Description:
    """Say what a module holds and exports, and why it is retained."""
    description: Description = as_plain_data(functions["Describe"](as_module(module)))
    return description


def modules() -> list[Description]:
    """Describe every live module, oldest first."""
    descriptions: list[Description] = as_plain_data(functions["Modules"]())
    return descriptions


def stats() -> Stats:
    """Count this process's modules and the memory that they hold."""
    counts: Stats = as_plain_data(functions["Stats"]())
    return counts


def symbolize(address: SupportsIndex | ctypes.c_void_p) -> Location | None:
    """The module, object file, demangled function and offset in it of an address.

    Returns None unless the address is in a function that orclink has loaded and still holds.
    """
    from ._reports import Location

    if isinstance(address, ctypes.c_void_p):
        address = address.value or 0
    number = operator.index(address)
    fields = functions["Symbolize"](number) if 0 <= number < 1 << 63 else None
    return None if fields is None else Location(*as_plain_data(fields))


def inspect(
    objects: Inputs, *, libraries: Libraries = (), symbols: Symbols | None = None
) -> Report:
    """Link the objects as `load` would, describe the result and drop it. None of their code runs.

    For input that is damaged or would not link, `links` is False and `error` holds the message
    that `load` would raise.

    Raises:
        FileNotFoundError: A path does not exist.
    """
    from ._reports import Report

    try:
        found = functions["Inspect"](
            as_objects(objects), as_libraries(libraries), as_symbols(symbols)
        )
    except LinkError as error:
        return Report.of_unreadable_input(error)
    return Report(as_plain_data(found))


def install() -> None:
    """Answer to the names of `tvm_ffi_orcjit` in this process.

    From now on its global functions are orclink's, and `import tvm_ffi_orcjit` gives orclink's
    package. Objects that the original made keep using the original. A second call changes nothing.
    """
    functions["Install"]()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import `orclink.tvm` at its first use."""
        if name != "tvm":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.tvm")
