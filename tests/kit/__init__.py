"""What the tests are made of. tests/README.md shows how to use it."""

from kit.compilers import (
    CLANG,
    COMPILERS,
    FFI_LIBRARY,
    GCC,
    INCLUDES,
    NEW_CLANG,
    archive,
    asm,
    c,
    cxx,
    host_program,
    installed,
    shared,
    versioned,
)
from kit.tools import ROOT, build, build_folder, placed, require, require_package, run, tool

SAMPLES = ROOT / "tests" / "samples"

__all__ = [
    "CLANG",
    "COMPILERS",
    "FFI_LIBRARY",
    "GCC",
    "INCLUDES",
    "NEW_CLANG",
    "ROOT",
    "SAMPLES",
    "archive",
    "asm",
    "build",
    "build_folder",
    "c",
    "cxx",
    "host_program",
    "installed",
    "placed",
    "require",
    "require_package",
    "run",
    "shared",
    "tool",
    "versioned",
]
