"""Names orclink's functions in a core file, or in a process that gdb attached to late.

    gdb python core -x "$(orclink config --gdb-script)"

This runs in gdb's Python, and reads the list that src/load/image_list.h describes. For each module
that has a frame on some thread's stack, it gives gdb an ELF file of names and unwind records. The
command `orclink-symbols` does so again, and `orclink-symbols all` does so for every module.
"""

from __future__ import annotations

import os
import struct
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import gdb

ENTRY = struct.Struct("<7Q")
SYMBOL = struct.Struct("<QI4xQQ12xB3x")
NAMES_FUNCTION = 1 << 3
MOST_FRAMES = 1000  # A damaged stack may lead round in a circle.


class Image(NamedTuple):
    next: int
    previous: int
    code_begin: int
    code_end: int
    unwind_begin: int
    unwind_end: int
    definitions: int


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size)) if size else b""


def list_images() -> Iterator[Image]:
    address, seen = int(gdb.parse_and_eval("*(unsigned long long*)&orclink_images")), set()
    while address and address not in seen:
        seen.add(address)
        image = Image(*ENTRY.unpack(read(address, ENTRY.size)))
        yield image
        address = image.next


def symbol_file(image: Image) -> bytes:
    """The sections are the code, which has no content here, the unwind records and the names."""
    names, symbols = bytearray(b"\0.text\0.eh_frame\0.symtab\0.strtab\0"), bytearray(24)
    first, count = struct.unpack("<2Q", read(image.definitions, 16))
    table = read(first, count * SYMBOL.size)
    for name, length, address, size, flags in SYMBOL.iter_unpack(table):
        if flags & NAMES_FUNCTION:
            symbols += struct.pack("<IBxHQQ", len(names), 0x12, 1, address, size)  # Global, code.
            names += read(name, length) + b"\0"
    frames = read(image.unwind_begin, image.unwind_end - image.unwind_begin)
    code_size = (image.unwind_begin or image.code_end) - image.code_begin
    header = struct.Struct("<IIQQQQIIQQ").pack
    at_symbols = 64 + 5 * 64
    at_frames, at_names = at_symbols + len(symbols), at_symbols + len(symbols) + len(frames)
    sections = [
        bytes(64),
        header(1, 8, 6, image.code_begin, 0, code_size, 0, 0, 1, 0),
        header(7, 1, 2, image.unwind_begin, at_frames, len(frames), 0, 0, 1, 0),
        header(17, 2, 0, 0, at_symbols, len(symbols), 4, 1, 8, 24),
        header(25, 3, 0, 0, at_names, len(names), 0, 0, 1, 0),
    ]
    machine = 183 if "aarch64" in gdb.selected_inferior().architecture().name() else 62
    start = struct.pack("<7s9xHHI16xQ4x6H", b"\x7fELF\2\1\1", 2, machine, 1, 64, 64, 0, 0, 64, 5, 4)
    return b"".join([start, *sections, symbols, frames, names])


def unnamed_addresses() -> set[int]:
    addresses, selected = set(), gdb.selected_thread()
    for thread in gdb.selected_inferior().threads():
        thread.switch()
        frame = gdb.newest_frame()
        for _ in range(MOST_FRAMES):
            if frame.name() is None:
                addresses.add(frame.pc())
            if (frame := frame.older()) is None:
                break
    selected.switch()
    return addresses


class AddSymbols(gdb.Command):  # type: ignore[misc]
    """Name the functions of orclink's modules that are on a stack, or with `all` of every one."""

    def __init__(self) -> None:
        super().__init__("orclink-symbols", gdb.COMMAND_FILES)
        self.folder = tempfile.TemporaryDirectory(prefix="orclink-")
        self.added: set[Image] = set()

    def invoke(self, argument: str, from_tty: bool = False) -> None:
        images = list(list_images())
        # A module's unwind records may show the frames of more modules.
        while True:
            addresses = unnamed_addresses()
            wanted = [
                image
                for image in images
                if image not in self.added
                and (
                    argument == "all"
                    or any(image.code_begin <= pc <= image.code_end for pc in addresses)
                )
            ]
            if not wanted:
                return
            for image in wanted:
                self.added.add(image)
                path = os.path.join(self.folder.name, f"{image.code_begin:x}.sym")
                with open(path, "wb") as file:
                    file.write(symbol_file(image))
                gdb.execute(f'add-symbol-file "{path}"', to_string=True)


command = AddSymbols()
if gdb.selected_thread() is not None:
    command.invoke("")
