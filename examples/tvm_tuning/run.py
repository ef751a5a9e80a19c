"""Tune a matrix product with MetaSchedule. orclink loads each candidate, so no compiler runs."""

import logging
import tempfile

import numpy as np
import orclink
import tvm
from tvm import te
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.builder.local_builder import default_build, default_export

orclink.tvm.enable()  # Also in the worker that MetaSchedule starts to time the candidates.


@derived_object
class InProcessBuilder(ms.builder.PyBuilder):  # type: ignore[misc]
    """Writes the same tars as MetaSchedule's own builder, without sending IR to a worker."""

    def build(self, inputs: list[ms.builder.BuilderInput]) -> list[ms.builder.BuilderResult]:
        modules = [default_build(each.mod, each.target, None) for each in inputs]
        return [ms.builder.BuilderResult(default_export(module), None) for module in modules]


a, b = te.placeholder((64, 64), name="a"), te.placeholder((64, 64), name="b")
k = te.reduce_axis((0, 64), "k")
c = te.compute((64, 64), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
matmul = te.create_prim_func([a, b, c])
target = tvm.target.Target({"kind": "llvm", "num-cores": 2})

logging.disable(logging.INFO)
with tempfile.TemporaryDirectory() as folder:
    database = ms.tune_tir(
        matmul,
        target,
        folder,
        max_trials_global=8,
        cost_model="random",  # The default needs xgboost.
        # orclink needs none of these four. The defaults serialise IR, which crashes TVM 0.27's
        # wheels under apache-tvm-ffi 0.1.15 or later; see docs/tvm.md.
        space=ms.space_generator.PostOrderApply(mutator_probs={}),
        strategy="replay-func",
        database="memory",
        builder=InProcessBuilder(),
    )
    # MetaSchedule records a candidate that failed as taking 1e10 seconds.
    times = [float(record.run_secs[0]) for record in database.get_all_tuning_records()]
    print(f"timed {sum(time < 1e9 for time in times)} of {len(times)} candidates")
    print(f"the best takes {min(times) * 1e6:.0f} us")
    best = ms.tir_integration.compile_tir(database, matmul, target)

x = np.random.default_rng(0).random((64, 64), dtype="float32")
product = tvm.runtime.empty((64, 64), "float32")
tvm.compile(best.mod, target)(tvm.runtime.tensor(x), tvm.runtime.tensor(x), product)
print("it agrees with numpy:", np.allclose(product.numpy(), x @ x, rtol=1e-4))
