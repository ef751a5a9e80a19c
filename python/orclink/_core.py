"""Imports tvm_ffi, and refuses a version that liborclink.so would crash with."""

import itertools
import sys

# tvm_ffi skips its set-up if `-m tvm_ffi.config` is anywhere on the command line, as it is in
# `orclink drop-in -- python -m tvm_ffi.config`.
_command_line = sys.orig_argv
sys.orig_argv = [word for word in _command_line if word != "tvm_ffi.config"]
try:
    import tvm_ffi as tvm_ffi
finally:
    sys.orig_argv = _command_line

REQUIRED_CORE = "apache-tvm-ffi>=0.1.15.post1,<0.2"


def _is_supported_core(version: str) -> bool:
    """Whether `version` meets REQUIRED_CORE. A general parser would dwarf the import's cost."""
    major, minor, patch, suffix, *_ = [*version.partition("+")[0].split("."), "", "", ""]
    if (major, minor) != ("0", "1"):
        return False
    if patch == "15":
        return suffix.startswith("post") and suffix != "post0"
    return int("".join(itertools.takewhile(str.isdigit, patch)) or 0) > 15


# The library subclasses the core's C++ classes, whose layout has changed.
if not _is_supported_core(tvm_ffi.__version__):
    raise ImportError(
        f"orclink needs {REQUIRED_CORE}, but {tvm_ffi.__version__} is installed: "
        f"run `pip install '{REQUIRED_CORE}'`",
        name="orclink",
    )
