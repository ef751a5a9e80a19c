"""A module that grows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import tvm_ffi

from . import _functions
from ._arguments import ModuleOwner, as_libraries, as_symbols
from ._inputs import Inputs, call_with_objects

if TYPE_CHECKING:
    from ._arguments import Libraries, Symbols


class Library(ModuleOwner):
    """A module that grows. The arguments are those of `load`."""

    __module__ = "orclink"

    def __init__(
        self,
        *,
        libraries: Libraries = (),
        symbols: Symbols | None = None,
        mmap: bool = False,
        name: str = "",
        keep_module_alive: bool | None = None,
    ) -> None:
        self._module = _functions["LibraryCreate"](
            as_libraries(libraries), name, keep_module_alive, as_symbols(symbols), mmap
        )

    @property
    def module(self) -> tvm_ffi.Module:
        """The module itself. Its first lookup after an `add` does `link` first."""
        return self._module

    def add(self, objects: Inputs) -> None:
        """Read, check and stage objects. Nothing runs, and a failure changes nothing."""
        call_with_objects(
            lambda arguments: _functions["LibraryAdd"](self._module, arguments), objects
        )

    def link(self) -> None:
        """Link what is staged, fill its contexts and run its constructors.

        A failure discards what was staged and leaves what was linked before working.
        """
        _functions["LibraryLink"](self._module)
