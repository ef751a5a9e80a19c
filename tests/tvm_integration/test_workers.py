"""TVM's RPC server and MetaSchedule's runners, which load in processes of their own."""

import os

import numpy as np
import pytest
from kit import placed, require_package
from kit.process import MB

pytestmark = pytest.mark.fresh_process

LOOPBACK = "127.0.0.1"
SIZE = 64


def start(no_compiler):
    require_package("tvm")
    os.environ.update(no_compiler, TVM_NUM_THREADS="1")  # Idle threads of TVM's pool would spin.
    import orclink
    import tvm

    return orclink, tvm


def export_kernel(path, addend=1):
    """b = exp(a) + addend, in parallel, so that it needs both libm and TVM's runtime."""
    import tvm

    a = tvm.te.placeholder((SIZE,))
    b = tvm.te.compute(a.shape, lambda i: tvm.te.exp(a[i]) + addend, name="b")
    schedule = tvm.s_tir.Schedule(tvm.te.create_prim_func([a, b]))
    schedule.parallel(*schedule.get_loops(schedule.get_sblock("b")))
    module = tvm.tirx.build(schedule.mod, target="llvm")
    (module.write_to_file if path.suffix == ".o" else module.export_library)(str(path))
    return path


def quick_evaluator():
    from tvm.s_tir.meta_schedule.runner import EvaluatorConfig

    return EvaluatorConfig(number=1, repeat=1, min_repeat_ms=0)


def errors_from(runner, paths):
    """What the runner reports for each candidate, or None for one that it timed."""
    from tvm.s_tir import meta_schedule as ms

    arguments = [ms.arg_info.TensorInfo("float32", [SIZE])] * 2
    futures = runner.run([ms.runner.RunnerInput(str(path), "cpu", arguments) for path in paths])
    return [future.result().error_msg for future in futures]


def check_remote_kernel(session, path):
    import tvm

    session.upload(str(path))
    values = np.linspace(0, 1, SIZE, dtype="float32")
    a, b = (tvm.runtime.tensor(values, session.cpu()) for _ in "ab")
    session.load_module(path.name)["main"](a, b)
    np.testing.assert_allclose(b.numpy(), np.exp(values) + 1, rtol=1e-5)


@pytest.mark.parametrize("how", ["inherited", "callback without fork"])
def test_kernel_is_called_over_rpc(how, no_compiler, tmp_path):
    orclink, tvm = start(no_compiler)
    if how == "inherited":
        orclink.tvm.enable()
        options = {}
    else:
        options = {"server_init_callback": orclink.tvm.enable, "no_fork": True}
    server = tvm.rpc.Server(LOOPBACK, **options)
    session = tvm.rpc.connect(LOOPBACK, server.port)
    kernel = export_kernel(tmp_path / "kernel.tar")
    session.upload(str(placed(kernel.read_bytes()[:100], tmp_path / "cut.tar")))
    with pytest.raises(Exception, match=r"cut\.tar.*damaged"):
        session.load_module("cut.tar")
    check_remote_kernel(session, kernel)
    check_remote_kernel(session, export_kernel(tmp_path / "kernel.o"))
    del session
    server.terminate()


def test_rpc_runner_times_candidates(no_compiler, tmp_path):
    orclink, tvm = start(no_compiler)
    from tvm.s_tir.meta_schedule.runner import RPCConfig, RPCRunner

    orclink.tvm.enable()
    server = tvm.rpc.Server(LOOPBACK)
    runner = RPCRunner(
        RPCConfig(LOOPBACK, server.port, "no tracker", session_timeout_sec=60),
        quick_evaluator(),
        f_create_session=lambda config: tvm.rpc.connect(config.tracker_host, config.tracker_port),
    )
    assert errors_from(runner, [export_kernel(tmp_path / "kernel.tar")] * 2) == [None] * 2
    runner.pool.shutdown()
    server.terminate()


def test_only_workers_started_while_enabled_use_orclink(no_compiler, tmp_path):
    orclink, _ = start(no_compiler)
    from tvm.s_tir.meta_schedule.runner import LocalRunner

    kernel = export_kernel(tmp_path / "kernel.tar")
    orclink.tvm.enable()
    during = LocalRunner(evaluator_config=quick_evaluator())
    # After a crash or a timeout the runner starts another worker.
    assert isinstance(during.pool.submit(os._exit, 1).exception(), ChildProcessError)
    assert errors_from(during, [kernel]) == [None]
    orclink.tvm.disable()
    after = LocalRunner(evaluator_config=quick_evaluator())
    assert errors_from(during, [kernel]) == [None]
    assert "create_shared" in errors_from(after, [kernel])[0]
    for runner in during, after:
        runner.pool.shutdown()


def test_memory_is_flat_over_2000_candidates(no_compiler, tmp_path):
    orclink, _ = start(no_compiler)
    import psutil
    from tvm.s_tir.meta_schedule.runner import LocalRunner

    runner = LocalRunner(evaluator_config=quick_evaluator(), initializer=orclink.tvm.enable)
    worker = psutil.Process(runner.pool.submit(os.getpid).result())
    kernels = [export_kernel(tmp_path / f"kernel{i}.tar", addend=i) for i in range(4)]
    paths = [placed(kernels[i % 4], tmp_path / f"candidate{i}.tar") for i in range(2200)]

    def footprint_after(candidates):
        assert set(errors_from(runner, candidates)) == {None}
        return worker.memory_info().rss, len(worker.memory_maps(grouped=False)), worker.num_fds()

    before, after = footprint_after(paths[:200]), footprint_after(paths[200:])
    memory, mappings, descriptors = np.subtract(after, before)
    # A module that stayed would hold at least a page, or 8 MB in all.
    assert memory < 2 * MB and mappings < 20 and descriptors == 0
    stats = runner.pool.submit(orclink.stats).result()
    assert (stats["total_loads"], stats["live_modules"]) == (2200, 0)
    runner.pool.shutdown()
