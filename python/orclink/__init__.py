"""Link TVM-FFI object files into the running process."""

import importlib
from typing import TYPE_CHECKING

from . import _core  # Before anything else imports tvm_ffi.
from ._inputs import whole_archive
from ._loader import Library, load, stats
from ._native import LinkError

__version__ = "0.1.0"
__all__ = [
    "Library",
    "LinkError",
    "address",
    "describe",
    "inspect",
    "install",
    "load",
    "modules",
    "stats",
    "symbolize",
    "whole_archive",
]


def _redirect_upstream_imports() -> None:
    from ._install import redirect_imports

    redirect_imports()


# orclink::Install calls this, whichever language called it.
_core.tvm_ffi.register_global_func(
    "orclink.RedirectUpstreamImports", _redirect_upstream_imports, override=True
)

if TYPE_CHECKING:
    from . import tvm as tvm
    from ._describe import address, describe, modules
    from ._inspect import inspect
    from ._install import install
    from ._symbolize import symbolize
else:

    def __getattr__(name: str) -> object:
        """Import the rarely used functions on demand, which keeps `import orclink` quick."""
        if name == "tvm":  # Not in __all__, or `from orclink import *` would hide TVM itself.
            return importlib.import_module(".tvm", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        file = "describe" if name in ("address", "modules") else name
        return getattr(importlib.import_module(f"._{file}", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "tvm"})
