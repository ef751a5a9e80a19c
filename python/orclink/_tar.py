"""Unpacks, in memory, the .tar that TVM's export_library writes."""

from __future__ import annotations

import gzip
import mmap
import os
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, cast

from . import LinkError

MAX_UNPACKED_BYTES = 16 << 30
MAX_MEMBERS = 100_000
MAX_HEADER_BYTES = 16 << 10  # Of one member: its long name, pax records and map of holes.
MAX_GLOBAL_RECORDS = 64  # tarfile copies them into every member.
# Members are unpacked as they are listed while they take no more than this many times the file.
# Past that, the tar is checked to its end first, since it may yet be refused.
MAX_EAGER_GROWTH = 4
MAX_HOLE_BYTES = 256 << 20  # They take memory, but no room in the file.
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu")
# What tarfile and gzip raise for bytes that they cannot make sense of.
DAMAGE = (tarfile.TarError, EOFError, OSError, ValueError, IndexError, OverflowError, zlib.error)


class _RefusedError(Exception):
    """The tar may be sound, but it cannot be loaded. The text says why."""


class _MeteredFile:
    """Bounds what tarfile reads for a header.

    It takes an extended header's size on trust, and recurses along a chain of them.
    """

    def __init__(self, file: IO[bytes] | gzip.GzipFile) -> None:
        self._file = file
        self.is_compressed = isinstance(file, gzip.GzipFile)
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.allowance: int | None = MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if self.allowance is not None:
            if not 0 <= size <= self.allowance:
                raise _RefusedError(
                    f"a member's headers are over the limit of {MAX_HEADER_BYTES >> 10} KiB"
                )
            self.allowance -= size
        return self._file.read(size)


def unpack(name: str, stored: IO[bytes], is_compressed: bool) -> list[tuple[str, bytes]]:
    """The name and the bytes of each member."""
    eager_bytes = MAX_EAGER_GROWTH * stored.seek(0, os.SEEK_END) + (16 << 20)
    stored.seek(0)
    file = gzip.GzipFile(fileobj=stored) if is_compressed else stored
    try:
        if is_compressed and not _starts_like_tar(file):
            raise _RefusedError("it is compressed with gzip, but is not a tar; unpack it first")
        return _read_members(name, file, eager_bytes if is_compressed else 0)
    except _RefusedError as error:
        problem = str(error)
    except MemoryError:
        problem = "there is not enough memory to unpack it; extract it and load its objects by path"
    except DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        problem = f"it is a truncated or damaged tar: {cause}"
    # Raised out here, so that it holds no traceback whose frames hold what was unpacked.
    raise LinkError(f"cannot load {name}: {problem}")


def _starts_like_tar(file: IO[bytes] | gzip.GzipFile) -> bool:
    start = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return start[257:262] == b"ustar" or not any(start)  # A damaged one, or an empty one.
    return True


def _read_members(
    name: str, file: IO[bytes] | gzip.GzipFile, eager_bytes: int
) -> list[tuple[str, bytes]]:
    """Going back in a gzip file means decompressing it again, so this avoids that where it can."""
    metered = _MeteredFile(file)
    contents: dict[tarfile.TarInfo, bytes | None] = {}
    with tarfile.TarFile(fileobj=cast(IO[bytes], metered)) as tar:
        for member, total in _list_members(tar, metered):
            contents[member] = _read(tar, metered, member) if total <= eager_bytes else None
        # tarfile takes a damaged or missing header for the end, and gzip checks its sum only when
        # it is read to its own end.
        file.seek(tar.offset)
        padding = file.read(1 << 20)
        if len(padding) < 2 * tarfile.BLOCKSIZE or any(padding):
            raise tarfile.ReadError("it does not end as a tar does")
        return [
            (
                f"{name}({_text(member.name)})",
                _read(tar, metered, member) if content is None else content,
            )
            for member, content in contents.items()
        ]


def _list_members(
    tar: tarfile.TarFile, file: _MeteredFile
) -> Iterator[tuple[tarfile.TarInfo, int]]:
    """Each file, once its header is checked, with the size of all the members so far."""
    total, holes = 0, 0
    for count, member in enumerate(tar):
        file.allowance = MAX_HEADER_BYTES
        stored = tar.offset - member.offset_data
        if member.size < 0 or stored < 0:
            raise tarfile.ReadError(f"{_text(member.name)} has a negative size")
        total += max(member.size, stored)
        holes += max(member.size - stored, 0)
        if total > MAX_UNPACKED_BYTES:
            raise _RefusedError(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB"
            )
        if holes > MAX_HOLE_BYTES:
            raise _RefusedError(
                f"the holes in its sparse members are over the limit of {MAX_HOLE_BYTES >> 20} MiB"
            )
        if count >= MAX_MEMBERS:
            raise _RefusedError(f"it has more than the limit of {MAX_MEMBERS} members")
        if len(tar.pax_headers) > MAX_GLOBAL_RECORDS:
            raise _RefusedError(
                f"it has more than the limit of {MAX_GLOBAL_RECORDS} global pax records"
            )
        if member.name.endswith(SOURCE_SUFFIXES):
            raise _RefusedError(
                f"{_text(member.name)} is C source, which needs a compiler; "
                "build for an llvm target, so that the tar holds only objects"
            )
        if member.isfile():
            if file.is_compressed:  # Finding the next header means decompressing this member.
                _require_memory_for(total)
            yield member, total
        elif not member.isdir():
            raise _RefusedError(f"{_text(member.name)} is not a regular file")
    _require_memory_for(total)


def _require_memory_for(size: int) -> None:
    """Ask the kernel, touching no page. Members are held once here and once more as a module."""
    try:
        mmap.mmap(-1, 2 * size + 1, access=mmap.ACCESS_COPY).close()
    except OSError:
        raise MemoryError from None


def _read(tar: tarfile.TarFile, file: _MeteredFile, member: tarfile.TarInfo) -> bytes:
    file.allowance = None
    if member.issparse():
        content = cast(IO[bytes], tar.extractfile(member)).read()
    else:  # In one piece, where tarfile would gather and join many.
        file.seek(member.offset_data)
        content = file.read(member.size)
    file.allowance = MAX_HEADER_BYTES
    if len(content) != member.size:
        raise tarfile.ReadError("unexpected end of data")
    return content


def _text(member_name: str) -> str:
    return member_name.encode(errors="backslashreplace").decode()
