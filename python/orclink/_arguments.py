"""Converts arguments and results, to and from the forms of the global functions."""

from __future__ import annotations

import ctypes
import operator
import os
import threading
from _ctypes import CFuncPtr
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import tvm_ffi

if TYPE_CHECKING:
    Path: TypeAlias = str | os.PathLike[str]
    File: TypeAlias = Path | bytes | bytearray | memoryview
    Inputs: TypeAlias = "File | WholeArchive | Iterable[File | WholeArchive]"
    AnyModule: TypeAlias = "tvm_ffi.Module | ModuleOwner"
    Libraries: TypeAlias = Path | AnyModule | Iterable[Path | AnyModule]
    Address: TypeAlias = SupportsIndex | ctypes.c_void_p | CFuncPtr
    Symbols: TypeAlias = Mapping[str, Address] | Callable[[str], Address | None]
    # A path, a file's bytes, or its name and bytes.
    FileArgument: TypeAlias = str | bytes | tuple[str, bytes]
    Argument: TypeAlias = FileArgument | dict[str, FileArgument]


class WholeArchive:
    """What `whole_archive` returns."""

    def __init__(self, archive: FileArgument) -> None:
        self.archive = archive


class ModuleOwner:
    """The base of `orclink.Library`."""

    _module: tvm_ffi.Module


class _Holder:
    """Keeps a Python object alive. Unwrapped, a ctypes function would become an FFI function."""

    def __init__(self, held: object) -> None:
        self.held = held


@tvm_ffi.register_error("orclink.ResolverError")
class _ResolverError(RuntimeError):
    """Carries what a `symbols` function raised through the loader.

    The FFI keeps only an error's kind and text, and on the way out calls the kind's class with the
    text. So a call of this class gives the original error.
    """

    pending = threading.local()

    def __new__(cls, text: str) -> BaseException:  # type: ignore[misc]
        return cls.pending.__dict__.pop("error", None) or super().__new__(cls, text)


def whole_archive(archive: File) -> WholeArchive:
    """An item of `objects`: an archive of which every member is linked, needed or not."""
    argument = _as_file(archive)
    if argument is None:
        raise TypeError(f"an archive is a path or bytes-like, not {type(archive).__name__}")
    return WholeArchive(argument)


def link_arguments(
    objects: Inputs, libraries: Libraries, symbols: Symbols | None
) -> tuple[list[Argument], list[str | tvm_ffi.Module] | None, object]:
    """Convert these arguments of `load`, for a package that calls `orclink.Load` itself."""
    return _list_objects(objects), as_libraries(libraries), as_symbols(symbols)


def as_objects(objects: Inputs) -> object:
    """Convert `objects` to an FFI argument, which is valid for one call."""
    if isinstance(objects, str) and objects.isascii() and "\0" not in objects:
        return objects
    arguments = _list_objects(objects)
    if len(arguments) == 1 and isinstance(arguments[0], (str, bytes)):
        return arguments[0]
    return [_by_address(argument) for argument in arguments]


def as_module(module: object) -> tvm_ffi.Module:
    """The module itself, or the module of a `Library`."""
    if isinstance(module, ModuleOwner):
        return module._module
    if not isinstance(module, tvm_ffi.Module):
        raise TypeError(f"expected a module or an orclink.Library, not {type(module).__name__}")
    return module


def as_libraries(libraries: Libraries | None) -> list[str | tvm_ffi.Module] | None:
    """The paths and linker options as text, and the modules; None if there are none."""
    if not isinstance(libraries, (tuple, list)):
        is_one = isinstance(libraries, (str, bytes, tvm_ffi.Module, ModuleOwner, os.PathLike))
        libraries = [] if libraries is None else [libraries] if is_one else list(libraries)  # type: ignore[list-item,arg-type]
    words = []
    for item in libraries:
        words.append(item if isinstance(item, str) and "\0" not in item else _as_library(item))
    return words or None


def as_symbols(symbols: Symbols | None) -> object:
    """A map or a function that gives each address, with what must stay alive for it."""
    if symbols is None:
        return None
    if isinstance(symbols, Mapping) and all(isinstance(name, str) for name in symbols):
        return {name: _as_address(name, value) for name, value in symbols.items()}
    if not callable(symbols):
        raise TypeError("symbols maps names, which are str, to addresses, or is a function")

    def resolve(name: str) -> object:
        try:
            value = symbols(str(name))
            return None if value is None else _as_address(name, value)
        except BaseException as error:
            carrier = RuntimeError.__new__(_ResolverError, repr(error))
            _ResolverError.pending.error = error
            raise carrier from None

    return resolve


def as_plain_data(value: object) -> Any:  # noqa: ANN401
    """The FFI's maps, arrays and strings as Python's."""
    if isinstance(value, tvm_ffi.Map):
        return {str(key): as_plain_data(item) for key, item in value.items()}
    if isinstance(value, tvm_ffi.Array):
        return [as_plain_data(item) for item in value]
    return str(value) if isinstance(value, str) else value


def _list_objects(objects: Inputs) -> list[Argument]:
    one = _as_object(objects)
    if one is not None:
        return [one]
    arguments = []
    for item in objects if isinstance(objects, Iterable) else [objects]:
        argument = _as_object(item)
        if argument is None:
            raise TypeError(f"an object is a path or bytes-like, not {type(item).__name__}")
        arguments.append(argument)
    return arguments


def _as_object(item: object) -> Argument | None:
    return {"whole_archive": item.archive} if isinstance(item, WholeArchive) else _as_file(item)


def _as_library(item: Path | bytes | AnyModule) -> str | tvm_ffi.Module:
    return as_module(item) if isinstance(item, (tvm_ffi.Module, ModuleOwner)) else _path_text(item)


def _as_file(item: object) -> FileArgument | None:
    if isinstance(item, bytes):
        return item
    if isinstance(item, (str, os.PathLike)):
        path = _path_text(item)
        if path.isascii() or path == path.encode(errors="replace").decode():
            return path
        # The FFI carries only UTF-8, and this file's name is not.
        with open(path, "rb") as file:
            return os.fsencode(path).decode(errors="backslashreplace"), file.read()
    try:
        return memoryview(item).tobytes()  # type: ignore[arg-type]
    except TypeError:
        return None


def _path_text(path: Path | bytes) -> str:
    text = path if isinstance(path, str) else os.fsdecode(path)
    if "\0" in text:
        raise ValueError(f"the path {text!r} holds a NUL character")
    return text


def _by_address(argument: Argument) -> object:
    """Pass large bytes by address, since the FFI would copy bytes that are in a list."""
    name, content = argument if isinstance(argument, tuple) else ("", argument)
    if not isinstance(content, bytes) or len(content) < 1 << 20:
        return argument
    address = ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p).value
    return name, address, len(content), _Holder(content)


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
