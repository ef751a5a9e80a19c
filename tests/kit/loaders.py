"""The values of the `load` fixture. `keep` is `keep_module_alive`."""

import shlex
from pathlib import Path

import tvm_ffi

from kit.compilers import shared
from kit.overlap import another_load_running
from kit.process import on_new_thread
from kit.tools import IS_WINDOWS, placed, scratch_folder


def load_with_orclink(objects, *, libraries=(), keep=None):
    import orclink  # Not at the top: some tests need a process in which it is not yet loaded.

    return orclink.load(objects, libraries=libraries, keep_module_alive=keep)


def load_overlapping(objects, **options):
    with another_load_running():
        # On a thread of its own, which alone will remember that it has had company.
        return on_new_thread(lambda: load_with_orclink(objects, **options))


def load_with_system_linker(objects, *, libraries=(), keep=None):
    """The control: `g++ -shared`, then `dlopen`."""
    items = [objects] if isinstance(objects, (Path, bytes)) else objects
    needed = []
    for name in map(str, libraries):
        needed += [name, f"-Wl,-rpath,{Path(name).parent}"] if "/" in name else [f"-l:{name}"]
    with scratch_folder() as scratch:
        files = [
            item if isinstance(item, Path) else placed(item, Path(scratch, f"{index}.o"))
            for index, item in enumerate(items)
        ]
        linked = shared(files, shlex.join(["-Wl,-z,now", *needed]))
        # dlopen returns the same handle for the same file, and each load must be its own module.
        copy = placed(linked, Path(scratch, "module.so"))
        return tvm_ffi.load_module(copy, keep_module_alive=keep is not False)


if IS_WINDOWS:
    from kit.coff import load_with_system_linker  # noqa: F811
