"""Opens the loader's library, which registers the global functions that this package calls."""

import contextlib
import functools
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from types import ModuleType

# tvm_ffi skips its set-up if `-m tvm_ffi.config` is anywhere on the command line, as it is in
# `orclink drop-in -- python -m tvm_ffi.config`.
_command_line = sys.orig_argv
sys.orig_argv = [word for word in _command_line if word != "tvm_ffi.config"]
try:
    import tvm_ffi as tvm_ffi
finally:
    sys.orig_argv = _command_line

REQUIRED_CORE = "apache-tvm-ffi>=0.1.15.post1,<0.2"
PACKAGE_DIR = os.path.dirname(os.path.abspath(__file__))
LIBRARY = {"win32": "orclink.dll", "darwin": "liborclink.dylib"}.get(sys.platform, "liborclink.so")
GZIP_MAGIC = b"\x1f\x8b"

# A child that is forked during an import inherits that module's lock, and waits for it forever.
_import_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_import_lock.acquire,
        after_in_parent=_import_lock.release,
        after_in_child=_import_lock.release,
    )


class LinkError(RuntimeError):
    """The input is damaged, is not an object file, or cannot be linked."""

    __module__ = "orclink"


def function(name: str) -> tvm_ffi.Function:
    """The global function `orclink.<name>`."""
    return tvm_ffi.get_global_func(f"orclink.{name}")


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Makes `os.fork` wait, and other threads that come here."""
    # The wait is bounded, since the holder may be waiting for a lock that this thread has.
    is_held = _import_lock.acquire(timeout=2)
    try:
        yield
    finally:
        if is_held:
            _import_lock.release()


@functools.cache
def import_part(name: str) -> ModuleType:
    """This package's module `name`, for a caller that imports it on demand."""
    with importing():
        return importlib.import_module(f"orclink.{name}")


def is_packed(file: object) -> bool:
    """Whether a path, or bytes, is a tar or is compressed with gzip. Python unpacks those."""
    start = file
    if isinstance(file, str) and os.path.isfile(file):
        try:
            with open(file, "rb") as opened:
                start = opened.read(262)
        except OSError:  # The loader reports it.
            return False
    if not isinstance(start, bytes) or start.startswith((b"\x7fELF", b"!<")):
        return False
    return start[257:262] == b"ustar" or start.startswith(GZIP_MAGIC)


def is_supported_core(version: str) -> bool:
    """Whether `version` meets REQUIRED_CORE. A general parser would dwarf the import's cost."""
    major, minor, patch, suffix, *_ = [*version.partition("+")[0].split("."), "", "", ""]
    if (major, minor) != ("0", "1"):
        return False
    if patch == "15":
        return suffix.startswith("post") and suffix != "post0"
    return int(patch.removesuffix(patch.lstrip("0123456789")) or 0) > 15


# The library subclasses the core's C++ classes, whose layout has changed.
if not is_supported_core(tvm_ffi.__version__):
    raise ImportError(
        f"orclink needs {REQUIRED_CORE}, but {tvm_ffi.__version__} is installed: "
        f"run `pip install '{REQUIRED_CORE}'`",
        name="orclink",
    )

tvm_ffi.load_module(os.path.join(PACKAGE_DIR, "lib", LIBRARY))
tvm_ffi.register_error("LinkError", LinkError)
tvm_ffi.register_error("FileNotFoundError", FileNotFoundError)

# Looked up now: tvm-ffi's table has no lock, and another thread's constructor may write to it.
load = function("Load")
has_only_archives = function("HasOnlyArchives")
create_library = function("LibraryCreate")
add_to_library = function("LibraryAdd")
link_library = function("LibraryLink")
address = function("Address")
describe = function("Describe")
modules = function("Modules")
stats = function("Stats")
inspect = function("Inspect")
symbolize = function("Symbolize")
