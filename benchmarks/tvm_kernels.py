"""Single kernels for TVM, of several kinds and under several schedules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import te, topi
from tvm.s_tir import Schedule


@dataclass
class Kernel:
    """Its function is called `kernel`, and writes its last argument."""

    plan: Schedule
    tensors: Sequence[Any]

    def build(self, **target: object) -> Any:  # noqa: ANN401
        return tvm.tirx.build(self.plan.mod, target=tvm.target.Target({"kind": "llvm", **target}))

    def arguments(self) -> list[Any]:
        random = np.random.default_rng(0).random
        return [
            tvm.runtime.tensor((9 * random([int(n) for n in each.shape])).astype(str(each.dtype)))
            for each in self.tensors
        ]

    def loops(self, block: str) -> Any:  # noqa: ANN401
        return self.plan.get_loops(self.plan.get_sblock(block))


def _kernel(*tensors: object) -> Kernel:
    function = te.create_prim_func(list(tensors)).with_attr("global_symbol", "kernel")
    plan = Schedule(tvm.IRModule({"kernel": function}))
    plan.work_on("kernel")
    return Kernel(plan, tensors)


def _inputs(*shapes: Sequence[int], dtype: str = "float32") -> list[Any]:
    return [te.placeholder(shape, dtype, name=f"in{n}") for n, shape in enumerate(shapes)]


def add(size: int = 128) -> Kernel:
    a, b = _inputs((size, size), (size, size))
    kernel = _kernel(a, b, te.compute(a.shape, lambda i, j: a[i, j] + b[i, j], "c"))
    kernel.plan.vectorize(kernel.plan.split(kernel.loops("c")[1], [None, 8])[1])
    return kernel


def naive_matmul(size: int = 128, dtype: str = "float32") -> Kernel:
    a, b = _inputs((size, size), (size, size), dtype=dtype)
    k = te.reduce_axis((0, size), "k")
    return _kernel(a, b, te.compute(a.shape, lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "c"))


def tiled_matmul(tile: Sequence[int] = (16, 16, 16), *, unrolled: bool = False) -> Kernel:
    kernel = naive_matmul()
    plan = kernel.plan
    loops = zip(kernel.loops("c"), tile, strict=True)
    (i0, i1), (j0, j1), (k0, k1) = (plan.split(loop, [None, size]) for loop, size in loops)
    plan.reorder(i0, j0, k0, i1, k1, j1)
    plan.vectorize(j1)
    if unrolled:
        plan.unroll(i1)
        plan.unroll(k1)
    plan.decompose_reduction(plan.get_sblock("c"), k0)
    return kernel


def convolution(*, scheduled: bool = False) -> Kernel:
    image, weights = _inputs((16, 34, 34), (16, 16, 3, 3))
    c, r, s = (te.reduce_axis((0, size)) for size in (16, 3, 3))
    result = te.compute(
        (16, 32, 32),
        lambda o, y, x: te.sum(image[c, y + r, x + s] * weights[o, c, r, s], axis=[c, r, s]),
        "c",
    )
    kernel = _kernel(image, weights, result)
    if scheduled:
        plan = kernel.plan
        o, y, x, c, r, s = kernel.loops("c")
        (o0, o1), (x0, x1) = plan.split(o, [None, 4]), plan.split(x, [None, 8])
        plan.reorder(o0, y, x0, c, r, s, o1, x1)
        for loop in (r, s, o1):
            plan.unroll(loop)
        plan.vectorize(x1)
        plan.decompose_reduction(plan.get_sblock("c"), c)
    return kernel


def _operator(apply: Callable[..., Any], *shapes: Sequence[int], dtype: str = "float32") -> Kernel:
    inputs = _inputs(*shapes, dtype=dtype)
    return _kernel(*inputs, apply(*inputs))


def unrolled_rows(stride: int) -> Kernel:
    a, b = _inputs((16, 333 * stride), (16, 333))
    kernel = _kernel(a, b, te.compute(b.shape, lambda i, j: a[i, stride * j] + b[i, j], "c"))
    kernel.plan.unroll(kernel.loops("c")[0])
    return kernel


KERNELS: dict[str, Callable[[], Kernel]] = {
    "add": add,
    "matmul": tiled_matmul,
    "naive matmul": naive_matmul,
    "integer matmul": lambda: naive_matmul(64, "int32"),
    "unrolled matmul": lambda: tiled_matmul((4, 16, 8), unrolled=True),
    "convolution": convolution,
    "unrolled convolution": lambda: convolution(scheduled=True),
    "padded convolution": lambda: _operator(
        lambda x, w: topi.nn.conv2d_nchw(x, w, 1, 1, 1), (1, 8, 28, 28), (8, 8, 3, 3)
    ),
    "depthwise convolution": lambda: _operator(
        lambda x, w: topi.nn.depthwise_conv2d_nchw(x, w, 1, 2, 1), (1, 16, 28, 28), (16, 1, 5, 5)
    ),
    "row sums": lambda: _operator(lambda x: topi.sum(x, axis=1), (256, 256)),
    "column maxima": lambda: _operator(lambda x: topi.max(x, axis=0), (250, 250)),
    "softmax": lambda: _operator(topi.nn.softmax, (64, 128)),
    "transpose": lambda: _operator(topi.transpose, (200, 200)),
    "4-D transpose": lambda: _operator(lambda x: topi.transpose(x, (0, 2, 3, 1)), (4, 24, 20, 20)),
    "unrolled rows": lambda: unrolled_rows(1),
    "unrolled rows, strided": lambda: unrolled_rows(3),
    "half add": lambda: _operator(topi.add, (4096,), (4096,), dtype="float16"),
    "call with 3 tensors": lambda: add(8),
    "call with 8 tensors": lambda: _operator(lambda *x: topi.elemwise_sum(x), *[(2, 2, 4)] * 7),
}
