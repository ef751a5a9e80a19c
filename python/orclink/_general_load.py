"""`orclink.load` for every form of argument."""

from __future__ import annotations

from typing import TYPE_CHECKING

import tvm_ffi

from . import _functions
from ._arguments import as_libraries, as_symbols
from ._inputs import Inputs, call_with_objects

if TYPE_CHECKING:
    from ._arguments import Libraries, Symbols


class ModuleOfArchives(tvm_ffi.Module):
    """Empty by mistake. The loader's error says why, and `Module.__getattr__` would replace it."""

    def __getattr__(self, name: str) -> tvm_ffi.Function:
        return self.get_function(name)


def load_any(
    objects: Inputs,
    libraries: Libraries,
    name: str,
    keep_module_alive: bool | None,
    symbols: Symbols | None,
    mmap: bool,
) -> tvm_ffi.Module:
    others = as_libraries(libraries), name, keep_module_alive, as_symbols(symbols), mmap
    module: tvm_ffi.Module = call_with_objects(_functions["Load"], objects, *others)
    if _functions["HasOnlyArchives"](module):
        empty = ModuleOfArchives.__new__(ModuleOfArchives)
        empty.__move_handle_from__(module)
        return empty
    return module
