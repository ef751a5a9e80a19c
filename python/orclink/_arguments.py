"""Converts `libraries`, `symbols` and results, to and from the forms of the global functions."""

from __future__ import annotations

import ctypes
import operator
import os
from _ctypes import CFuncPtr
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

import tvm_ffi

from ._inputs import Argument, Inputs, Path, as_arguments, path_text, unpack_tars

if TYPE_CHECKING:

    class HasModule(Protocol):
        """An `orclink.Library`."""

        @property
        def module(self) -> tvm_ffi.Module: ...

    AnyModule: TypeAlias = tvm_ffi.Module | HasModule
    Libraries: TypeAlias = Path | AnyModule | Iterable[Path | AnyModule]
    Symbols: TypeAlias = Mapping[str, SupportsIndex | ctypes.c_void_p | CFuncPtr]


class ModuleOwner:
    """The base of `orclink.Library`."""

    _module: tvm_ffi.Module


class _Holder:
    """Keeps a ctypes function alive. The FFI would take the function itself for one of its own."""

    def __init__(self, function: object) -> None:
        self.function = function


def as_module(module: object) -> tvm_ffi.Module:
    """The module itself, or a library's."""
    if isinstance(module, ModuleOwner):
        return module._module
    if not isinstance(module, tvm_ffi.Module):
        raise TypeError(f"expected a module or an orclink.Library, not {type(module).__name__}")
    return module


def as_libraries(libraries: Libraries | None) -> list[str | tvm_ffi.Module] | None:
    """The words as text, and the modules; None if there are none."""
    if libraries is None or libraries == ():
        return None
    is_one = isinstance(libraries, (str, bytes, os.PathLike, tvm_ffi.Module, ModuleOwner))
    items: Iterable[object] = [libraries] if is_one else libraries  # type: ignore[assignment]
    return [
        as_module(item) if isinstance(item, (tvm_ffi.Module, ModuleOwner)) else path_text(item)  # type: ignore[arg-type]
        for item in items
    ] or None


def as_symbols(symbols: Symbols | None) -> dict[str, object] | None:
    """Each address, with what must stay alive for it."""
    if symbols is None:
        return None
    if not isinstance(symbols, Mapping) or not all(isinstance(name, str) for name in symbols):
        raise TypeError("symbols maps names, which are str, to addresses")
    return {name: _as_address(name, value) for name, value in symbols.items()}


def link_arguments(
    objects: Inputs, libraries: Libraries, symbols: Symbols | None
) -> tuple[list[Argument], list[str | tvm_ffi.Module] | None, dict[str, object] | None]:
    """The three for `orclink.Load`, for a caller that makes that call later: orclink_llvm."""
    return unpack_tars(as_arguments(objects)), as_libraries(libraries), as_symbols(symbols)


def as_plain_data(value: object) -> Any:  # noqa: ANN401
    """The FFI's maps, arrays and strings as Python's."""
    if isinstance(value, tvm_ffi.Map):
        return {str(key): as_plain_data(item) for key, item in value.items()}
    if isinstance(value, tvm_ffi.Array):
        return [as_plain_data(item) for item in value]
    return str(value) if isinstance(value, str) else value


def _as_address(name: str, value: object) -> object:
    if isinstance(value, (CFuncPtr, ctypes.c_void_p)):
        return [ctypes.cast(value, ctypes.c_void_p).value or 0, _Holder(value)]
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        kind = type(value).__name__
        raise TypeError(f"the symbol {name!r} needs an int or a ctypes function, not {kind}")
    address = operator.index(value)
    if not 0 <= address < 1 << 64:
        raise ValueError(f"the symbol {name!r} has {address}, which is not an address")
    return ctypes.c_int64(address).value
