"""Inline source to arm64 Mach-O objects, and running those with scripts/run-macho's program."""

import functools
import json
import shlex
import subprocess

from kit.compilers import INCLUDES
from kit.tools import IS_MACOS, ROOT, build, placed
from kit.tools import run as run_tool

TARGET = "--target=arm64-apple-macos14"

# There are no system headers, so a test declares what it calls. `check` returns 0, or the line of
# the first CHECK that failed.
PRELUDE = r"""
#include <stddef.h>
#include <stdint.h>
#define CHECK(condition) do { if (!(condition)) return __LINE__; } while (0)
#define NOINLINE __attribute__((noinline))
#define WEAK __attribute__((weak))
#define HIDDEN __attribute__((visibility("hidden")))
#ifdef __cplusplus
extern "C" {
#endif
int check(void);
int puts(const char*);
int strcmp(const char*, const char*);
long write(int, const void*, size_t);
int pthread_create(void**, void*, void* (*)(void*), void*);
int pthread_join(void*, void**);
#ifdef __cplusplus
}
#endif
static inline void* on_a_thread(void* (*body)(void*), void* argument) {
  void *thread, *result;
  if (pthread_create(&thread, 0, body, argument) || pthread_join(thread, &result)) __builtin_trap();
  return result;
}
#line 1
"""
# For code that loads other objects, through the C API.
DRIVER = """
    #include <orclink/core.h>
    int fork(void), waitpid(int, int*, int), usleep(unsigned);
    void _exit(int);
    static orclink_image* open_path(const char* path, orclink_image* base) {
      orclink_options options = {sizeof options, .images = &base, .image_count = base != 0};
      orclink_image* image = orclink_open(&(orclink_input){path}, 1, &options);
      if (!image) puts(orclink_error());
      return image;
    }
    static int call(orclink_image* image, const char* name) {
      return ((int (*)(void))orclink_symbol(image, name))();
    }
    #line 1
"""


def llvm_tool(name):
    """Debian numbers LLVM's programs, and Homebrew does not."""
    return name if IS_MACOS else f"{name}-22"


def _compile(language, source, flags, compiler):
    options = [TARGET, "-nostdlibinc", *shlex.split(flags), *INCLUDES, f"-I{ROOT}/include"]
    return build([compiler or llvm_tool("clang"), *options, "-c", f"-x{language}", "-"], source)


def c(source, flags="-O2", compiler=None):
    return _compile("c", PRELUDE + source, flags, compiler)


def cxx(source, flags="-O2", compiler=None):
    return _compile("c++", PRELUDE + source, f"-std=c++17 {flags}", compiler)


def driver(source, **paths):
    """Each keyword becomes a macro for its path."""
    macros = "".join(f"#define {name} {json.dumps(str(path))}\n" for name, path in paths.items())
    return c(macros + DRIVER + source)


def asm(source, subsections=True):
    ending = ".subsections_via_symbols" if subsections else ""
    return build([llvm_tool("clang"), TARGET, "-c", "-xassembler", "-"], f"{source}\n{ending}\n")


def archive(path, members, *options):
    run_tool([llvm_tool("llvm-ar"), *(options or ["--format=darwin", "qcs"]), path, *members])
    return path


def dylib(objects, *options):
    """What LLVM's Mach-O linker makes of the objects."""
    platform = ["-arch", "arm64", "-platform_version", "macos", "14.0", "14.0"]
    command = [llvm_tool("ld64.lld"), "-dylib", *platform, "-undefined", "dynamic_lookup"]
    return build([*command, *options, *objects], suffix=".dylib")


def host_library(source, path):
    """A shared library of the system that the runner is on."""
    compiler = "clang" if IS_MACOS else "aarch64-linux-gnu-gcc"
    return placed(build([compiler, "-shared", "-fPIC", "-xc", "-"], source, suffix=".so"), path)


@functools.cache
def _runner():
    return run_tool([ROOT / "scripts" / "run-macho", "--build"]).strip()


def launch(*files, name="check"):
    return subprocess.run([_runner(), name, *files], capture_output=True, timeout=120)


def output(*files, name="check"):
    """The lines that the objects print, with the function's result among them."""
    done = launch(*files, name=name)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode().splitlines()


def run(*files, name="check"):
    (result,) = output(*files, name=name)
    return int(result)


def refusal(*files):
    """The error of a link that must fail, and not crash."""
    done = launch(*files)
    assert (done.returncode, done.stdout) == (1, b""), done.stderr.decode(errors="replace")
    return done.stderr.decode()
