"""Unpacks, in memory, the .tar that TVM's export_library writes."""

from __future__ import annotations

import gzip
import mmap
import tarfile
import zlib
from typing import IO, cast

from ._native import LinkError

MAX_UNPACKED_BYTES = 16 << 30
MAX_MEMBERS = 100_000
MAX_HEADER_BYTES = 16 << 10  # Of one member: its long name, pax records and map of holes.
MAX_GLOBAL_RECORDS = 64  # tarfile copies them into every member.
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
    file = gzip.GzipFile(fileobj=stored) if is_compressed else stored
    metered = _MeteredFile(file)
    try:
        with tarfile.TarFile(fileobj=cast(IO[bytes], metered)) as tar:
            members = _list_members(tar, metered)
            metered.allowance = None
            # tarfile takes a damaged or missing header for the end, and gzip checks its sum only
            # when it is read to its own end.
            file.seek(tar.offset)
            padding = file.read(1 << 20)
            if len(padding) < 2 * tarfile.BLOCKSIZE or any(padding):
                raise tarfile.ReadError("it does not end as a tar does")
            return [(f"{name}({_text(member.name)})", _read(tar, member)) for member in members]
    except _RefusedError as error:
        problem = str(error)
    except MemoryError:
        problem = "there is not enough memory to unpack it; extract it and load its objects by path"
    except DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        problem = f"it is a truncated or damaged tar: {cause}"
    # Raised out here, so that it holds no traceback whose frames hold what was unpacked.
    raise LinkError(f"cannot load {name}: {problem}")


def _list_members(tar: tarfile.TarFile, file: _MeteredFile) -> list[tarfile.TarInfo]:
    """Read only the headers, so that nothing is allocated for a tar that will be refused."""
    members, total, holes = [], 0, 0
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
            members.append(member)
        elif not member.isdir():
            raise _RefusedError(f"{_text(member.name)} is not a regular file")
    _require_memory_for(total)
    return members


def _require_memory_for(size: int) -> None:
    """Ask the kernel, touching no page. Members are held once here and once more by the FFI."""
    try:
        mmap.mmap(-1, 2 * size + 1, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError from None


def _read(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    content = tar.extractfile(member)
    assert content is not None
    return content.read()


def _text(member_name: str) -> str:
    return member_name.encode(errors="backslashreplace").decode()
