"""Writes each fuzz target's first inputs: `PYTHONPATH=tests python -m fuzz.seeds FOLDER`."""

import importlib
import sys
import tempfile
from pathlib import Path

from kit import CLANG, NEW_CLANG, SAMPLES, archive, build, c, cxx, placed
from kit.import_trees import LIBRARY, tree

# Larger inputs slow the fuzzer down and reach nothing new.
LARGEST = 17_000
SAME_LINK, NEXT_LINK = b"< with >", b"< then >"  # As in fuzzing.h and fuzz_link.cc.

THREAD_LOCALS = """
    extern __thread int shared_count;
    static __thread int own = 3, zero;
    __thread int* pointer;
    int next(void) { return ++own + ++zero + shared_count + *pointer; }
"""
COMDAT = """
    template <class T> __attribute__((noinline)) void fail(T x) { static int n; throw x + ++n; }
    inline struct Guard { ~Guard() { asm(""); } } guard;
    EXPORT(%s) { try { fail(1); } catch (int x) { return x; } return 0; }
"""
START_UP = """
    #include <stdlib.h>
    static int one(void) { return 1; }
    static void* resolve(void) { __builtin_cpu_init(); return one; }
    int chosen(void) __attribute__((ifunc("resolve")));
    __attribute__((destructor)) static void fini(void) { abort(); }
    __attribute__((constructor(200))) static void init(void) { atexit(fini); }
    __attribute__((used, section(".ctors"))) static void (*legacy)(void) = init;
    __attribute__((used, section("items"))) static int item = 4;
    extern int __start_items[], __stop_items[];
    EXPORT(run) { return chosen() + (__stop_items - __start_items); }
"""
DATA = """
    extern char** environ;
    __attribute__((weak)) int hook(void);
    __attribute__((aligned(8192))) char aligned[3];
    int tentative, large[20000];
    void* __tvm_ffi__library_ctx;
    __attribute__((symver("versioned@@V1"))) int first(void) { return environ != 0; }
    EXPORT(data) { return (hook ? hook() : tentative) + large[ARG(0)] + aligned[0]; }
"""
USER = "int next(void), first(void); EXPORT(use) { return next() + first(); }"

# These two need no header, so clang alone builds them for any CPU.
BARE = """
    extern int host_variable, absent_function(void);
    extern __thread int host_local;
    __attribute__((weak)) int hook(void), atexit(void*);
    static __thread int own = 3;
    int large[20000];
    static void* resolve(void) { return hook; }
    int chosen(void) __attribute__((ifunc("resolve")));
    __attribute__((constructor)) static void start(void) { atexit(start); }
    int next(void) { return host_variable + host_local + ++own + large[chosen()] + !hook; }
    int missing(void) { return absent_function(); }
"""
LIBRARY_SOURCE = """
    __thread int counter;
    int imported(void);
    __attribute__((weak)) int replaceable(void) { return imported() + counter; }
    int older(void) { return 1; }
    int newer(void) { return replaceable(); }
    __asm__(".symver older, versioned@V1; .symver newer, versioned@@V2");
"""
SCRIPTS = {
    "libm": b"/* GNU ld script */ OUTPUT_FORMAT(elf64-x86-64)\n"
    b"GROUP ( /lib/libm.so.6 AS_NEEDED ( libmvec.so.1 ) )\n",
    "quoted": b'OUTPUT_ARCH(aarch64); INPUT("a b.so", -ltinfo)',
}
NAMES = {
    "template": b"_ZNSt6vectorISt4pairIiS0_IddEESaIS2_EE9push_backERKS2_",
    "lambda": b"_ZZ4mainENKUlT_E_clIiEEDaS_",
    "rust": b"_RINvNtC3std3mem8align_ofRNtB2_4TypeE",
    "text": "gr\u00f6\u00dfe \U0001d465\n".encode(),
}


def objects():
    return {
        "tls": c(THREAD_LOCALS),
        "tls_static": c(THREAD_LOCALS, "-O2 -fPIE"),
        "tls_owner": c("__thread int shared_count = 1;"),
        "comdat": cxx(COMDAT % "left"),
        "comdat_clang": cxx(COMDAT % "right", "-O1 -fPIC -ffunction-sections", CLANG),
        "start_up": c(START_UP),
        "data": c(DATA, "-O2 -fPIC -fcommon"),
        "data_pie": c(DATA, "-O2 -fPIE -fcommon -fno-plt"),
        "data_large": c(DATA, "-O2 -fno-pic -fcommon -mcmodel=large"),
        "user": c(USER),
        "debug": c(THREAD_LOCALS.replace("extern", ""), "-O2 -fPIC -g"),
        "debug_packed": cxx(COMDAT % "packed", "-O2 -fPIC -g1 -gz"),
        **{path.stem: path for path in SAMPLES.glob("*.o") if path.stat().st_size <= LARGEST},
    }


def aarch64_objects():
    command = [NEW_CLANG.c, "--target=aarch64-linux-gnu", "-O1", "-c", "-xc", "-"]
    models = ["-fPIC", "-fno-pic", "-fno-pic -mcmodel=tiny"]
    models += ["-fno-pic -mcmodel=large -ftls-model=local-exec"]
    return {f"aarch64 {flags}": build([*command, *flags.split()], BARE) for flags in models}


def shared_objects(folder):
    script = placed(b"V1 {}; V2 {} V1;", folder / "versions.map")
    command = [NEW_CLANG.c, "-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld", "-xc", "-", "-lc"]
    command += ["-Wl,-rpath,$ORIGIN", "-Xlinker", "--version-script", "-Xlinker", script]
    return {
        style: build([*command, f"-Wl,--hash-style={style}"], LIBRARY_SOURCE, suffix=".so")
        for style in ("gnu", "sysv")
    }


def archives(built, folder):
    members = [
        placed(built[name], folder / f"{name}.o") for name in ("tls", "tls_owner", "data")
    ] + [placed(built["user"], folder / "a_name_too_long_for_the_header.o")]
    modes = {"indexed": "qcsD", "unindexed": "qcSD", "thin": "qcsTD"}
    return {name: archive(folder / f"{name}.a", members, mode) for name, mode in modes.items()}


def links(files):
    def joined(marker, *names):
        return marker.join(files[name] for name in names)

    groups = [
        ("tls_owner", "tls"),
        ("tls_owner", "tls_static"),
        ("comdat", "comdat_clang"),
        ("data", "data_pie"),
        ("indexed", "user"),
    ]
    return {
        **files,
        **{"+".join(names): joined(SAME_LINK, *names) for names in groups},
        **{",".join(names): joined(NEXT_LINK, *names) for names in groups},
    }


def import_trees():
    device = (b"cuda", b"payload")
    return {
        "alone": tree([0, 0], [], [LIBRARY]),
        "diamond": tree([0, 2, 3, 4, 4], [1, 2, 3, 3], [device, LIBRARY, device, device]),
        "deepest": tree([*range(257), 256], range(1, 257), [(b"", b"")] * 257),
    }


def main(folder, scratch):
    def read(paths):
        return {name: path.read_bytes() for name, path in paths.items()}

    built = objects()
    packed = read(archives(built, scratch))
    linked = links({**read(built), **packed})
    one_link = {name: files for name, files in linked.items() if NEXT_LINK not in files}
    seeds = {
        "elf": {**one_link, **read(aarch64_objects())},
        "archive": packed,
        "import_tree": import_trees(),
        "link": linked,
        "shared_object": read(shared_objects(scratch)),
        "linker_script": SCRIPTS,
        "names": NAMES,
    }
    for path in Path(__file__).parent.glob("*_seeds.py"):
        make = getattr(importlib.import_module(f"fuzz.{path.stem}"), path.stem)
        seeds[path.stem.removesuffix("_seeds")] = make(scratch)
    for target, inputs in seeds.items():
        for name, content in inputs.items():
            placed(content, folder / target / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
