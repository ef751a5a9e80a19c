"""The three functions of TVM's that `orclink.tvm.enable` replaces.

TVM has no hook for this: its `load_module` runs the compiler before it asks tvm-ffi for a loader.
The originals are taken once, on import, so `install` and `uninstall` are plain assignments that
may be repeated from any thread.
"""

from __future__ import annotations

import itertools
import os
import tarfile
import types
import zlib

import tvm_ffi
from tvm.rpc import server
from tvm.runtime.module import load_module as _public_load_module

from . import LinkError, load
from ._tar import MAX_MEMBERS, MAX_UNPACKED_BYTES
from .tvm import enable

# What TVM's route can take in a tar, by handing it to the compiler, and orclink cannot.
COMPILER_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".s", ".S", ".so")

_tvm_load_module = types.FunctionType(_public_load_module.__code__, _public_load_module.__globals__)
_tvm_start_worker = server.PopenWorker._start
_tvm_serve_session = server._serve_loop


def install() -> None:
    # The body is replaced, not the name, because the RPC server and users' programs hold the
    # function under names of their own, from `from tvm.runtime import load_module`.
    _public_load_module.__code__ = _forward_to_load_module.__code__
    server.PopenWorker._start = _start_worker
    server._serve_loop = _serve_session


def uninstall() -> None:
    _public_load_module.__code__ = _tvm_load_module.__code__
    server.PopenWorker._start = _tvm_start_worker
    server._serve_loop = _tvm_serve_session


def _forward_to_load_module(path: str | os.PathLike[str]) -> tvm_ffi.Module:
    """This body runs with the globals of TVM's module, so it can name none of this file's."""
    from orclink._tvm_hooks import load_module

    return load_module(path)


def load_module(path: str | os.PathLike[str]) -> tvm_ffi.Module:
    """Load what TVM would have linked, and leave it everything else, missing files included."""
    target = os.path.realpath(path)  # TVM goes by the suffix of a link's target.
    if target.endswith((".o", ".tar")) and os.path.isfile(target):
        try:
            return load(target)
        except LinkError:
            if not _needs_compiler(target):
                raise
    module: tvm_ffi.Module = _tvm_load_module(path)
    return module


def _needs_compiler(path: str) -> bool:
    """It stops at the limits of `load`, so that a huge tar is refused as quickly."""
    try:
        with tarfile.open(path) as tar:
            for member in itertools.islice(tar, MAX_MEMBERS):
                if not 0 <= member.size <= MAX_UNPACKED_BYTES - member.offset_data:
                    break
                if member.name.endswith(COMPILER_SUFFIXES):
                    return True
    except (tarfile.TarError, EOFError, OSError, ValueError, zlib.error):
        pass  # It is damaged or is no tar, and the caller's LinkError says which.
    return False


def _start_worker(worker: server.PopenWorker) -> None:
    """MetaSchedule's runners and the RPC server each load in a new interpreter, started here."""
    _tvm_start_worker(worker)
    worker.send(enable)
    worker.recv()


def _serve_session(*arguments: object) -> None:
    """The RPC server gives each session a process, which inherits nothing unless it is forked."""
    install()
    _tvm_serve_session(*arguments)
