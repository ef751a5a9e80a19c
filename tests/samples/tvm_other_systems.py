"""Write four of TVM's kernels as COFF and Mach-O.  Usage: python tvm_other_systems.py OUT_DIR"""

import sys
from pathlib import Path

import tvm
from tvm_kernels import callback, half_casts, matmul, parallel_add

for suffix, triple in ("obj", "x86_64-pc-windows-msvc"), ("macho.o", "arm64-apple-macos"):
    for kernel in matmul, parallel_add, half_casts, callback:
        module = tvm.tirx.build(kernel(), target={"kind": "llvm", "mtriple": triple})
        module.write_to_file(str(Path(sys.argv[1], f"tvm_{kernel.__name__}.{suffix}")), "o")
