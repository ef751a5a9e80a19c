"""What is loaded, and where its symbols are."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict, cast

from . import _functions
from ._arguments import as_module, as_plain_data

if TYPE_CHECKING:
    from ._arguments import AnyModule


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
    found: int = _functions["Address"](as_module(module), name)
    return found % (1 << 64)


def describe(module: AnyModule) -> Description:
    """Say what a module holds and exports, and why it is retained."""
    return cast(Description, as_plain_data(_functions["Describe"](as_module(module))))


def modules() -> list[Description]:
    """Describe every live module, oldest first."""
    return cast(list[Description], as_plain_data(_functions["Modules"]()))


class Stats(TypedDict):
    """What `stats` returns."""

    live_modules: int
    retained_modules: int
    total_loads: int
    code_bytes: int
    data_bytes: int
