"""The values of the `load` fixture. `keep` is `keep_module_alive`."""

import contextlib
import ctypes
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import tvm_ffi

from kit.compilers import shared
from kit.tools import IS_MACOS, IS_WINDOWS, placed, scratch_folder

# By a module's handle: the path that the control opened, and the cached file that it copied there.
_control_files = {}


@dataclass
class Whole:
    """An item of `objects`: an archive of which every member is linked."""

    archive: Path | bytes


def _as_list(objects):
    return [objects] if isinstance(objects, (Path, bytes, Whole)) else objects


def load_with_orclink(objects, *, libraries=(), keep=None):
    import orclink  # Not at the top: some tests need a process in which it is not yet loaded.

    if any(isinstance(item, Whole) for item in _as_list(objects)):
        objects = [
            orclink.whole_archive(item.archive) if isinstance(item, Whole) else item
            for item in _as_list(objects)
        ]
    return orclink.load(objects, libraries=libraries, keep_module_alive=keep)


def load_with_system_linker(objects, *, libraries=(), keep=None):
    """The control: `g++ -shared`, then `dlopen`."""
    with scratch_folder() as scratch, contextlib.ExitStack() as cleanup:
        files = []
        for index, item in enumerate(_as_list(objects)):
            file = item.archive if isinstance(item, Whole) else item
            file = file if isinstance(file, Path) else placed(file, Path(scratch, f"{index}.o"))
            whole = ["-Wl,--whole-archive", file, "-Wl,--no-whole-archive"]
            whole = ["-force_load", file] if IS_MACOS else whole
            files += whole if isinstance(item, Whole) else [file]
        needed = [word for library in libraries for word in _linker_words(library, cleanup)]
        # A named library is opened whether or not it is used.
        flags = ["-Wl,-z,now", "-Wl,--no-as-needed", *needed, "-Wl,--as-needed"]
        linked = shared(files, shlex.join(needed if IS_MACOS else flags))
        # dlopen returns the same handle for the same file, and each load must be its own module.
        copy = placed(linked, Path(scratch, "module.so"))
        module = tvm_ffi.load_module(copy, keep_module_alive=keep is not False)
        _control_files[module.__chandle__()] = copy, linked
        return module


def _linker_words(library, cleanup):
    if isinstance(library, tvm_ffi.Module):
        # The linker needs the file back. dlopen will know the open library by its path.
        path, linked = _control_files[library.__chandle__()]
        cleanup.callback(shutil.rmtree, path.parent, ignore_errors=True)
        return [str(placed(linked, path))]
    name = str(library)
    if name.startswith("-"):
        return [name, f"-Wl,-rpath,{name[2:]}"] if name.startswith("-L") else [name]
    return [name, f"-Wl,-rpath,{Path(name).parent}"] if "/" in name else [f"-l:{name}"]


def address(load, module, name):
    """`orclink.address`, or under the control `dlsym`. KeyError if there is no such symbol."""
    if not is_control(load):
        import orclink

        return orclink.address(module, name)
    try:
        return ctypes.cast(open_control(module)[name], ctypes.c_void_p).value
    except AttributeError:
        raise KeyError(name) from None


def open_control(module):
    return ctypes.CDLL(_control_files[module.__chandle__()][0], os.RTLD_NOLOAD)


def is_control(load):
    return load is load_with_system_linker


def loadable(load, code):
    """A file for `tvm_ffi.load_module`, where the linker cannot run at the moment of the load."""
    if is_control(load):
        return shared([code])
    import orclink  # noqa: F401  It registers the loader of objects.

    return code


if IS_WINDOWS:
    from kit.coff import load_with_system_linker, open_control
