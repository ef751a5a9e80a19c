"""Compile a kernel with Apache TVM and run it in this process, with no linker installed."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import orclink
import tvm
from tvm import te

a, b = te.placeholder((4,), name="a"), te.placeholder((4,), name="b")
total = te.compute(a.shape, lambda i: a[i] + b[i], name="total")
compiled = tvm.tirx.build(te.create_prim_func([a, b, total]), target="llvm")

with tempfile.TemporaryDirectory() as folder:
    kernel = Path(folder, "add.o")
    compiled.write_to_file(str(kernel), "o")
    module = orclink.load(kernel)

rows = np.array([[1, 2, 3, 4], [10, 20, 30, 40], [0, 0, 0, 0]], "float32")
left, right, result = map(tvm.runtime.tensor, rows)
module(left, right, result)
print(f"on {sys.platform}: {left.numpy()} + {right.numpy()} = {result.numpy()}")
np.testing.assert_array_equal(result.numpy(), rows[0] + rows[1])
