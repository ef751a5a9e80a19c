"""A model-sized input: a stack of attention blocks, which TVM compiles to 73 kernels."""

from __future__ import annotations

import numpy as np
import tvm
from tvm import relax

INPUT_SHAPE = (16, 64)
# Each block has its own width, so no two share a kernel.
WIDTHS = range(320, 640, 40)


def attention_model() -> tvm.IRModule:
    rng = np.random.default_rng(0)
    op, builder = relax.op, relax.BlockBuilder()

    def dense(x: relax.Expr, inputs: int, outputs: int) -> relax.Expr:
        weights = (rng.standard_normal((inputs, outputs)) / inputs**0.5).astype("float32")
        return builder.emit(op.matmul(x, relax.const(weights)))

    first = relax.Var("x", relax.TensorType(INPUT_SHAPE, "float32"))
    x: relax.Expr = first
    with builder.function("main", [first]):
        before = INPUT_SHAPE[1]
        for width in WIDTHS:
            q, k, v = (dense(x, before, width) for _ in range(3))
            weights = builder.emit(op.nn.softmax(op.matmul(q, op.permute_dims(k))))
            x = builder.emit(op.add(op.matmul(weights, v), q))
            hidden = op.nn.gelu(dense(x, width, 3 * width))
            x = builder.emit(op.tanh(dense(hidden, 3 * width, width)))
            before = width
        builder.emit_func_output(x)
    return builder.get()
