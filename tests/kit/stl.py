"""Calls the functions that orclink supplies in place of Microsoft's static libraries."""

import ctypes
import os
import re
from ctypes import c_uint32

import orclink

from kit import ROOT, asm


class Helpers:
    """`helpers.name(...)` calls PREFIX + name from a module. The result is RAX's low half, or with
    `result=` something else."""

    def __init__(self, prefix, source):
        names = re.findall(rf"\b{prefix}(\w+)", (ROOT / "src/os/windows" / source).read_text())
        jumps = "".join(f".globl call_{name}\ncall_{name}: jmp {prefix}{name}\n" for name in names)
        self.module = orclink.load(asm(jumps))

    def __getattr__(self, name):
        def call(*arguments, result=c_uint32):
            words = [str(word) if isinstance(word, os.PathLike) else word for word in arguments]
            address = orclink.address(self.module, f"call_{name}")
            got = ctypes.CFUNCTYPE(result)(address)(*words)
            return (got.value, got.error) if isinstance(got, ctypes.Structure) else got

        return call
