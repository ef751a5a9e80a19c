"""Link TVM-FFI object files into the running process."""

import importlib
from typing import TYPE_CHECKING

from . import _core  # noqa: F401 (before anything else imports tvm_ffi)
from ._loader import Library, load, stats
from ._native import LinkError

__version__ = "0.1.0"
__all__ = ["Library", "LinkError", "inspect", "install", "load", "stats", "symbolize"]

if TYPE_CHECKING:
    from . import tvm as tvm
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
        return getattr(importlib.import_module(f"._{name}", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "tvm"})
