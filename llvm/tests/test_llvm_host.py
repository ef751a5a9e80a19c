"""Compiling neither depends on the state of its host nor changes it."""

import ctypes
import math
import re
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import orclink_llvm
import pytest
from llvm_testkit import (
    ANSWER,
    bitcode_of,
    export,
    finish,
    kernels,
    need_tool,
    run_python,
    start_python,
)

FOLDED = {
    "sqrt": ("call double @llvm.sqrt.f64(double 2.0)", math.sqrt(2)),
    "exp": ("call double @llvm.exp.f64(double 1.0)", math.e),
    "pow": ("call double @llvm.pow.f64(double 2.0, double 0.5)", math.sqrt(2)),
    # The input is a denormal.
    "tiny": ("call double @llvm.sqrt.f64(double 0x0000000000000001)", math.sqrt(5e-324)),
}
# MXCSR with all exceptions masked, and then one change.
MODES = {"down": 0x3F80, "up": 0x5F80, "to zero": 0x7F80, "flush": 0x9FC0, "trap": 0x0F80}


@pytest.mark.x86_64
@pytest.mark.parametrize("mode", MODES)
def test_floating_point_modes_reach_neither_code_nor_cache(mode, tmp_path):
    ir = "".join(
        export(name, f"%real = {call}\n%value = bitcast double %real to i64")
        for name, (call, _) in FOLDED.items()
    )
    libm = ctypes.CDLL("libm.so.6")
    usual, unusual, after = (ctypes.create_string_buffer(32) for _ in range(3))
    libm.fegetenv(usual)
    unusual.raw = usual.raw[:28] + struct.pack("I", MODES[mode])
    libm.fesetenv(unusual)
    try:
        first = orclink_llvm.load(ir, cache_dir=tmp_path)
        first.get_function("sqrt")
        libm.fegetenv(after)
    finally:
        libm.fesetenv(usual)
    assert struct.unpack("I", after.raw[28:])[0] & ~0x3F == MODES[mode]
    for module in (first, orclink_llvm.load(ir, cache_dir=tmp_path)):
        found = [struct.unpack("d", struct.pack("q", module[name]()))[0] for name in FOLDED]
        assert found == [value for _, value in FOLDED.values()]


def test_no_signal_handler_is_installed(tmp_path):
    (tmp_path / "a.bc").write_bytes(bitcode_of(kernels(3), tmp_path))
    script = """
import sys, orclink, orclink_llvm, os, pathlib
os.access("start", os.F_OK)
assert orclink_llvm.load(pathlib.Path("a.bc"), cache_dir="cache").k2() == 2
os.access("end", os.F_OK)
"""
    # Follows the threads. A child is left as it starts a program.
    trace = [need_tool("strace"), "-f", "-b", "execve", "-o", "log"]
    calls = "-etrace=rt_sigaction,sigaltstack,access,faccessat,faccessat2"
    subprocess.run([*trace, calls, sys.executable, "-c", script], cwd=tmp_path, check=True)
    log = (tmp_path / "log").read_text()
    during = log[log.index('"start"') : log.index('"end"')]
    # glibc keeps two real-time signals for its threads.
    assert re.findall(r"rt_sigaction\(SIG(?!RT)\w+, \{sa_handler=0x.*|sigaltstack.*", during) == []


@pytest.mark.parametrize("enable", ["before", "during"])
def test_a_fault_reaches_the_hosts_handler_once(enable):
    process = start_python(f"""
        import ctypes, faulthandler, resource, threading, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        module = orclink_llvm.load(kernels(12))
        compiling = threading.Thread(target=module.inspect_source, args=["asm"])
        if {enable == "before"}:
            faulthandler.enable()
        compiling.start()
        time.sleep(0.02)
        if {enable == "during"}:
            faulthandler.enable()
            compiling.join()
            orclink_llvm.load(ANSWER).inspect_source("asm")
        ctypes.string_at(1)
    """)
    output = process.communicate(timeout=120)[0]
    assert output.count("Fatal Python error: Segmentation fault") == 1
    assert process.returncode == -signal.SIGSEGV


def test_long_chain_compiles_from_a_thread_with_a_small_stack():
    run_python("""
        import threading
        chain = "".join(f"!{n} = !{{!{n + 1}}}\\n" for n in range(50_000)) + "!50000 = !{}\\n"
        results = []
        threading.stack_size(128 << 10)
        ir = ANSWER + "!chain = !{!0}\\n" + chain
        thread = threading.Thread(target=lambda: results.append(orclink_llvm.load(ir).answer()))
        thread.start()
        thread.join()
        assert results == [42]
    """)


@pytest.mark.parametrize(
    ("depth", "counts"), [(1, [2_000, 5_000, 12_000, 40_000]), (900, [5, 28, 35, 150])]
)
def test_chain_of_any_length_compiles_from_a_thread_with_the_usual_stack(depth, counts):
    """The shortest run on that stack. Nested links take the most of it for their size."""
    run_python(
        f"depth, counts = {depth}, {counts}"
        + dedent("""
        import threading
        def compile_chains():
            for count in counts:
                links = (f"!{n}=" + "!{" * depth + f"!{n + 1}" + "}" * depth for n in range(count))
                chain = "!chain=!{!0}" + "".join(links) + f"!{count}=!{{}}"
                results.append(orclink_llvm.load(ANSWER + chain).answer())
        results = []
        threading.stack_size(8 << 20)
        thread = threading.Thread(target=compile_chains)
        thread.start()
        thread.join()
        assert results == [42] * 4
    """)
    )


def test_chain_that_takes_over_a_gibibyte_of_stack_is_read():
    run_python("""
        links = (f"!{n}=" + "!{" * 900 + f"!{n + 1}" + "}" * 900 for n in range(4500))
        module = orclink_llvm.load(ANSWER + "!chain=!{!0}" + "".join(links) + "!4500=!{}")
        assert module.implements_function("answer")
    """)


def test_large_ir_compiles_when_its_stack_would_exceed_the_machines_memory():
    """Brackets in a comment count towards the stack. The chain is too long for the caller's."""
    run_python("""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        comment = ";" + "(" * min(memory // 400, 200 << 20) + "\\n"
        chain = "".join(f"!{n} = !{{!{n + 1}}}\\n" for n in range(100_000)) + "!100000 = !{}\\n"
        assert orclink_llvm.load(ANSWER + comment + "!chain = !{!0}\\n" + chain).answer() == 42
    """)


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_stack_stays_within_a_limit_on_address_space(limit):
    run_python(f"""
        import resource
        def peak():
            return int(Path("/proc/self/status").read_text().split("VmPeak:")[1].split()[0]) << 10
        ir = ANSWER + ";" + "(" * (8 << 20)
        before = peak()
        resource.setrlimit(resource.{limit}, (before + (6 << 30), resource.RLIM_INFINITY))
        assert orclink_llvm.load(ir).answer() == 42
        assert 1 << 30 < peak() - before < 2 << 30
    """)


def test_caller_compiles_when_no_thread_can_start():
    run_python("""
        import resource
        ir = kernels(24) + ";" + "(" * (8 << 20)
        size = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (size + (512 << 20), resource.RLIM_INFINITY))
        assert orclink_llvm.load(ir, threads=2).k3() == 3
    """)


def test_small_module_compiles_on_the_callers_thread(tmp_path):
    script = f"""
import orclink, orclink_llvm, os, resource
resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
os.access("start", os.F_OK)
assert orclink_llvm.load({ANSWER!r}).answer() == 42
os.access("end", os.F_OK)
"""
    trace = [need_tool("strace"), "-o", "log", "-etrace=%process,access,faccessat,faccessat2"]
    subprocess.run([*trace, sys.executable, "-c", script], cwd=tmp_path, check=True)
    log = (tmp_path / "log").read_text()
    assert "clone" not in log[log.index('"start"') : log.index('"end"')]


def test_reading_bitcode_leaves_no_file_descriptor_or_child(tmp_path):
    (tmp_path / "a.bc").write_bytes(bitcode_of(ANSWER, tmp_path))
    script = """
        import signal
        os.chdir(sys.argv[1])
        whole, descriptors = Path("a.bc").read_bytes(), os.listdir("/proc/self/fd")
        for children in (signal.SIG_DFL, signal.SIG_IGN):
            signal.signal(signal.SIGCHLD, children)
            assert orclink_llvm.load(whole).answer() == 42
            assert "bad bitcode" in error_of(lambda: orclink_llvm.load(whole[:200]))
            assert "No child" in error_of(lambda: os.waitpid(-1, os.WNOHANG))
        assert os.listdir("/proc/self/fd") == descriptors
    """
    run_python(script, tmp_path)


def test_bitcode_needs_no_file_and_leaves_rand_alone(tmp_path):
    (tmp_path / "a.bc").write_bytes(bitcode_of(kernels(3), tmp_path))
    script = """
        import ctypes, resource
        libc = ctypes.CDLL(None)
        libc.srand(42)
        expected = libc.rand()
        libc.srand(42)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        code = orclink_llvm.compile(Path(sys.argv[1], "a.bc"), cache_dir=sys.argv[1])
        assert b"__tvm_ffi_k2" in code
        assert "bad bitcode" in error_of(lambda: orclink_llvm.load(b"BC\\xc0\\xde" + bytes(60)))
        assert libc.rand() == expected
    """
    run_python(script, tmp_path)


@pytest.mark.parametrize("threads", [1, 3])
def test_running_out_of_memory_raises(threads):
    run_python(f"""
        import orclink, resource
        ir, statuses = kernels(12), []
        for room in [*range(1, 12, 2), *range(32, 80, 4), 130, 1000]:
            if (child := os.fork()) == 0:
                pages = int(Path("/proc/self/statm").read_text().split()[0])
                limit = pages * os.sysconf("SC_PAGE_SIZE") + (room << 20)
                resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
                try:
                    os._exit(orclink_llvm.load(ir, threads={threads}).k0())
                except (RuntimeError, MemoryError):
                    os._exit(1)
            statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        assert set(statuses) == {{0, 1}}, statuses
    """)


@pytest.mark.parametrize("is_whole", [False, True])
def test_ctrl_c_stops_a_compile_and_the_next_lookup_works(is_whole, tmp_path):
    """The signal comes once a compile thread exists, and a whole compile would fill the cache."""
    script = f"""
        import signal, threading, time
        # A shell's background job starts with the signal ignored, and Python leaves it so.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ir = kernels(60) + ('module asm ".text"' if {is_whole} else "")
        module = orclink_llvm.load(ir, threads=1, cache_dir=sys.argv[1])
        def interrupt():
            while len(os.listdir("/proc/self/task")) < before + 2:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05)
        before = len(os.listdir("/proc/self/task"))
        threading.Thread(target=interrupt).start()
        try:
            module.get_function("k0")
        except KeyboardInterrupt:
            assert len(entries(sys.argv[1])) < (1 if {is_whole} else 30)
        else:
            raise AssertionError("it was not stopped")
        assert module.k59() == 59
    """
    run_python(script, tmp_path)


@pytest.mark.parametrize(
    ("reader", "expected"),
    [(None, "42"), ("head -c 8 /dev/zero >&0; kill -SEGV $$", "reader crashed")],
    ids=["absent", "crashes"],
)
def test_reader_that_fails(reader, expected, tmp_path):
    (library,) = (p for folder in orclink_llvm.__path__ for p in Path(folder).glob("lib/*.so"))
    shutil.copy(library, tmp_path)
    if reader:
        (tmp_path / "orclink-llvm-reader").write_text(f"#!/bin/sh\nulimit -c 0\n{reader}\n")
        (tmp_path / "orclink-llvm-reader").chmod(0o755)
    (tmp_path / "a.bc").write_bytes(bitcode_of(ANSWER, tmp_path))
    script = """
        tvm_ffi.load_module(sys.argv[1])
        load_file = tvm_ffi.get_global_func("orclink_llvm.LoadFile")
        try:
            print(load_file(sys.argv[2], 0, None, None).answer())
        except ValueError as error:
            print(error)
    """
    arguments = (tmp_path / library.name, tmp_path / "a.bc")
    imports = "import sys, tvm_ffi, orclink\n"
    assert expected in finish(start_python(script, *arguments, imports=imports))
