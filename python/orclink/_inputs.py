"""Turns the objects that users pass into the arguments of the global functions."""

from __future__ import annotations

import ctypes
import io
import os
from collections.abc import Callable, Iterable
from typing import IO, TypeAlias, TypeVar

from . import LinkError, _import_part

GZIP_MAGIC = b"\x1f\x8b"

Path: TypeAlias = str | os.PathLike[str]
File: TypeAlias = Path | bytes | bytearray | memoryview
# A path, a file's bytes, or its name and bytes.
FileArgument: TypeAlias = str | bytes | tuple[str, bytes]
Argument: TypeAlias = FileArgument | dict[str, FileArgument]
Result = TypeVar("Result")


class WholeArchive:
    """What `whole_archive` returns."""

    def __init__(self, archive: FileArgument) -> None:
        self.archive = archive


Input: TypeAlias = File | WholeArchive
Inputs: TypeAlias = Input | Iterable[Input]


def whole_archive(archive: File) -> WholeArchive:
    """An item of `objects`: an archive of which every member is linked, needed or not."""
    argument = _as_file_argument(archive)
    if argument is None:
        raise TypeError(f"an archive is a path or bytes-like, not {type(archive).__name__}")
    return WholeArchive(argument)


def call_with_objects(call: Callable[..., Result], objects: Inputs, *others: object) -> Result:
    """Return `call(objects, *others)`, with each tar among the objects replaced by its members."""
    arguments = as_arguments(objects)
    try:
        return call(_for_call(arguments), *others)
    except LinkError:
        # The loader refuses a tar before it does anything else, so other loads never look for one.
        if not any(map(_is_tar, arguments)):
            raise
    arguments = unpack_tars(arguments)
    return call(_for_call(arguments), *others)


def as_arguments(objects: Inputs) -> list[Argument]:
    """One for each object."""
    one = _as_argument(objects)
    if one is not None:
        return [one]
    arguments = []
    for item in objects if isinstance(objects, Iterable) else [objects]:
        argument = _as_argument(item)
        if argument is None:
            raise TypeError(f"an object is a path or bytes-like, not {type(item).__name__}")
        arguments.append(argument)
    return arguments


def unpack_tars(arguments: list[Argument]) -> list[Argument]:
    """Replace each tar by its members."""
    unpacked: list[Argument] = []
    for argument in arguments:
        if isinstance(argument, dict) or not _is_tar(argument):
            unpacked.append(argument)
            continue
        unpack = _import_part("_tar").unpack  # Importing tarfile takes longer than most loads.
        name, file = _open(argument)
        with file:
            is_compressed = file.read(2) == GZIP_MAGIC
            file.seek(0)
            unpacked += unpack(name, file, is_compressed)
    return unpacked


def path_text(path: Path | bytes) -> str:
    """The path as the FFI can carry it."""
    text = os.fsdecode(path)
    if "\0" in text:
        raise ValueError(f"the path {text!r} holds a NUL character")
    return text


def _is_tar(argument: Argument) -> bool:
    """Whether it is a tar, or is compressed with gzip."""
    start: object = argument[1] if isinstance(argument, tuple) else argument
    if isinstance(start, str) and os.path.isfile(start):
        try:
            with open(start, "rb") as file:
                start = file.read(262)
        except OSError:  # The loader reports it.
            return False
    if not isinstance(start, bytes) or start.startswith((b"\x7fELF", b"!<")):
        return False
    return start[257:262] == b"ustar" or start.startswith(GZIP_MAGIC)


def _for_call(arguments: list[Argument]) -> object:
    """A lone path or bytes goes as it is, which spares building an array."""
    if len(arguments) == 1 and isinstance(arguments[0], (str, bytes)):
        return arguments[0]
    return list(map(_by_address, arguments))


def _by_address(argument: Argument) -> object:
    """The FFI would copy the bytes in a list. The argument keeps them alive for the call."""
    name, content = argument if isinstance(argument, tuple) else ("", argument)
    if not isinstance(content, bytes) or len(content) < 1 << 20:
        return argument
    return name, ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p).value, len(content)


def _open(argument: FileArgument) -> tuple[str, IO[bytes]]:
    if isinstance(argument, str):
        return argument, open(argument, "rb")
    name, content = ("<bytes>", argument) if isinstance(argument, bytes) else argument
    return name, io.BytesIO(content)


def _as_argument(item: object) -> Argument | None:
    if isinstance(item, WholeArchive):
        return {"whole_archive": item.archive}
    return _as_file_argument(item)


def _as_file_argument(item: object) -> FileArgument | None:
    if isinstance(item, (str, os.PathLike)):
        path = path_text(item)
        if path.isascii() or path == path.encode(errors="replace").decode():
            return path
        # The FFI carries only UTF-8, and this file's name is not.
        with open(path, "rb") as file:
            return os.fsencode(path).decode(errors="backslashreplace"), file.read()
    if isinstance(item, bytes):
        return item
    if isinstance(item, (list, tuple)):
        return None
    try:
        return memoryview(item).tobytes()  # type: ignore[arg-type]
    except TypeError:
        return None
