"""Names addresses in loaded code."""

from __future__ import annotations

import ctypes
import operator
from typing import NamedTuple, SupportsIndex

from . import _functions


class Location(NamedTuple):
    """What `symbolize` returns."""

    module: str
    file: str
    function: str
    offset: int

    def __str__(self) -> str:
        place = self.file if self.module == self.file else f"{self.file} in {self.module}"
        return f"{self.function}+{self.offset:#x} ({place})"


def symbolize(address: SupportsIndex | ctypes.c_void_p) -> Location | None:
    """The module, object file, demangled function and offset in it of an address.

    Returns None unless the address is in a function that orclink has loaded and still holds.
    """
    if isinstance(address, ctypes.c_void_p):
        address = address.value or 0
    number = operator.index(address)
    if not 0 <= number < 1 << 63:
        return None
    fields = _functions["Symbolize"](number)
    if fields is None:
        return None
    module, file, function, offset = fields
    return Location(str(module), str(file), str(function), offset)
