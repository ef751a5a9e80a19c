"""A CuTe DSL function, and how to compile it. It runs on the host, so it needs no GPU."""

import cutlass
from cutlass import cute


@cute.jit  # type: ignore[untyped-decorator]
def scale(a: cute.Tensor, b: cute.Tensor, factor: cutlass.Float32) -> None:
    for i in range(a.shape[0]):
        b[i] = a[i] * factor


def compile_to(path: str) -> None:
    shape, host = (cute.sym_int(),), cutlass.AddressSpace.generic
    a, b = (
        cute.runtime.make_fake_compact_tensor(cutlass.Float32, shape, memspace=host) for _ in "ab"
    )
    compiled = cute.compile(scale, a, b, 1.0, options="--enable-tvm-ffi")
    # The default is this machine's CPU, which another user of the cache may not have.
    compiled.export_to_c(path, "scale", host_cpu="x86-64")
