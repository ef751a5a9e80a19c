"""What is loaded, and where its symbols are."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict, cast

from . import _native
from ._arguments import as_module

if TYPE_CHECKING:
    from ._arguments import AnyModule

_address = _native.function("Address")
_describe = _native.function("Describe")
_modules = _native.function("Modules")


class Description(TypedDict):
    """What `describe` returns."""

    name: str
    files: list[str]
    functions: list[str]
    symbols: list[str]
    code_bytes: int
    data_bytes: int
    retained_because: str | None


def address(module: AnyModule, name: str) -> int:
    """The address of a global function or variable, named as in C.

    This retains the module, unless it was loaded with `keep_module_alive=False`.

    Raises:
        KeyError: The module has no such symbol.
        ValueError: It is a thread-local.
    """
    found: int = _address(as_module(module), name)
    return found % (1 << 64)


def describe(module: AnyModule) -> Description:
    """Say what a module holds and exports, and why it is retained."""
    return cast(Description, _native.as_plain_data(_describe(as_module(module))))


def modules() -> list[Description]:
    """Describe every live module, oldest first."""
    return cast(list[Description], _native.as_plain_data(_modules()))
