"""What kit.compilers does on Windows: clang for MSVC's ABI, and lld-link as the control."""

import ctypes
import itertools
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tvm_ffi
from tvm_ffi import libinfo

from kit import wine
from kit.tools import CACHE, ROOT, build, placed, run, scratch_folder

SYSROOT = ROOT / "build" / "windows" / "sysroot"
FFI_IMPORTS = Path(libinfo.find_libtvm_ffi()).with_suffix(".lib")
ELF_ONLY_FLAGS = {"-fPIC", "-fPIE", "-fno-pic", "-fno-plt", "-mtls-dialect=gnu2"}
if wine.ADDRESS:
    VERSION = "-22"
    TARGET = ("--target=x86_64-pc-windows-msvc", f"@{SYSROOT / 'flags'}")
    RUNTIME = ["-nodefaultlib", f"-libpath:{SYSROOT / 'lib'}", SYSROOT / "lib" / "runtime.lib"]
    RUNTIME += ["libc++.lib", "vcruntime140.lib", "ucrtbase.lib", "msvcp140.lib", "kernel32.lib"]
    os.environ["LIB"] = str(SYSROOT / "lib")  # C++ objects ask for libc++.lib.
else:
    VERSION, TARGET, RUNTIME = "", ("-fms-runtime-lib=dll",), ["msvcrt.lib", "kernel32.lib"]
CLANG = (f"clang{VERSION}", f"clang++{VERSION}", TARGET)
LINK = [f"clang{VERSION}", "--target=x86_64-pc-windows-msvc", "-fuse-ld=lld", "-nostdlib"]

_LOADED = CACHE / "loaded-dlls"  # A DLL cannot be deleted while it is loaded, so the next run does.
shutil.rmtree(_LOADED, ignore_errors=True)
_numbers = itertools.count()
_control_files = {}  # By a module's handle.


def asm(source):
    return build([CLANG[0], "--target=x86_64-pc-windows-msvc", "-c", "-xassembler", "-"], source)


def directives(text):
    """An object with these linker options."""
    return asm('.section .drectve,"yni"\n.ascii "{}"\n'.format(text.replace('"', '\\"')))


def link(*words, suffix):
    """The words go to lld-link."""
    every = ["-manifest:no", "-noimplib", *words, *RUNTIME]
    return build([*LINK, *(part for word in every for part in ("-Xlinker", word))], suffix=suffix)


def shared(objects, flags="", whole=()):
    """A DLL that exports every C name of its objects, as a shared library for Linux would. `whole`
    lists the archives among them of which every member is linked."""
    linked = [item for item in objects if item in whole or not item.read_bytes().startswith(b"!<")]
    listing = (
        run([f"llvm-nm{VERSION}", "--defined-only", "--extern-only", *linked]) if linked else ""
    )
    # Clang calls the definition of a weak symbol ".weak.NAME.default...".
    names = re.findall(r" [BCDRT] (?:\.weak\.)?(\w+)(?:\.default.*)?$", listing, re.MULTILINE)
    exports = [f"-export:{name}" for name in sorted(set(names))]
    options = ["-dll", "-opt:noref,noicf", "-lld-allow-duplicate-weak", *shlex.split(flags)]
    files = []
    for item in objects:
        files += [f"-wholearchive:{item}", item] if item in whole else [item]
    return link(*options, *exports, *files, FFI_IMPORTS, suffix=".dll")


def import_library(path, dll_name, exports):
    """`exports` are lines of a .def file."""
    listing = placed("\n".join(["EXPORTS", *exports]).encode(), path.with_suffix(".def"))
    run([f"llvm-dlltool{VERSION}", "-mi386:x86-64", f"-D{dll_name}", "-d", listing, "-l", path])
    return path


def archive(path, members, mode="qcs"):
    """Write a .lib at `path`. Mode "qcsT" makes it thin, with members named relative to it."""
    names = [Path(os.path.relpath(member, path.parent)).as_posix() for member in members]
    flavour = "--format=gnu" if "T" in mode else "--format=coff"
    run([f"llvm-ar{VERSION}", flavour, mode, path.name, *names], cwd=path.parent)
    return path


def load_with_system_linker(objects, *, libraries=(), keep=None):
    """The control: lld-link, then LoadLibrary."""
    with scratch_folder() as scratch:
        files, whole = [], []
        for index, item in enumerate(objects if isinstance(objects, (list, tuple)) else [objects]):
            file = getattr(item, "archive", item)
            files.append(
                file if isinstance(file, Path) else placed(file, Path(scratch, f"{index}.o"))
            )
            whole += files[-1:] if file is not item else []
        for index, library in enumerate(libraries):
            files.append(_imports_of(Path(library), Path(scratch, f"{index}.lib")))
        try:
            linked = shared(files, whole=whole)
        except pytest.fail.Exception as failure:  # On Linux an undefined symbol fails the dlopen.
            raise RuntimeError(failure.msg) from None
    copy = placed(linked, _LOADED / f"{os.getpid()}-{next(_numbers)}.dll")
    module = tvm_ffi.load_module(copy, keep_module_alive=keep is not False)
    _control_files[module.__chandle__()] = copy
    return module


def open_control(module):
    return ctypes.CDLL(str(_control_files[module.__chandle__()]))


def _imports_of(dll, path):
    ctypes.CDLL(str(dll))  # Windows would not look for it in its folder.
    listing = run([f"llvm-readobj{VERSION}", "--coff-exports", dll]).split()
    names = [name for key, name in itertools.pairwise(listing) if key == "Name:"]
    return import_library(path, dll.name, names)
