"""The first inputs of fuzz_macho.cc."""

from kit import SAMPLES, run
from kit.macho import archive, asm, c, cxx, llvm_tool

SAME_LINK = b"< with >"
THROWING = """
    template <class T> NOINLINE void fail(T x) { static int count; throw x + ++count; }
    inline struct Guard { ~Guard() { asm(""); } } guard;
    int %s() { Guard own; try { fail(1); } catch (int x) { return x; } return 0; }
"""
VARIABLES = """
    extern __thread int host_local;
    __thread int seeded = 3, zero;
    WEAK __thread char* text = "ab";
    __attribute__((weak_import)) int absent(void);
    int tentative, left(void);
    __attribute__((constructor)) static void start(void) { tentative = absent ? 1 : left(); }
    int next(void) { return host_local + ++seeded + ++zero + *text; }
"""
ASSEMBLY = """
    .globl _entry, _second, _alias, _number
    .weak_definition _entry
    .alt_entry _second
    _entry:  adrp x0, _puts@PAGE + 16
    _second: add x0, x0, _puts@PAGEOFF + 16
             b _entry + 4
    _alias = _next
    _number = 42
    .data
    .quad _entry - _second + 1, _puts@GOT, ___dso_handle, section$start$__DATA$__data
    Lplace: .long _puts@GOT - Lplace
    .section __TEXT,__init_offsets
    .long _second - ___dso_handle
"""


def macho_seeds(folder):
    files = {
        "compact": cxx(THROWING % "left", "-O1"),
        "dwarf": cxx(THROWING % "right", "-O1 -fomit-frame-pointer"),
        "variables": c(VARIABLES, "-O1 -fcommon"),
        "assembly": asm(ASSEMBLY),
        "tvm": SAMPLES / "tvm_callback.macho.o",
    }
    files["archive"] = archive(folder / "macho.a", [files["compact"], files["variables"]])
    files["universal"] = folder / "universal.a"
    run([llvm_tool("llvm-lipo"), "-create", files["archive"], "-output", files["universal"]])
    seeds = {name: path.read_bytes() for name, path in files.items()}
    # No directive gives a section the type of __init_offsets.
    flags = seeds["assembly"].index(b"__init_offsets\0\0__TEXT") + 64
    seeds["assembly"] = seeds["assembly"][:flags] + b"\x16" + seeds["assembly"][flags + 1 :]
    for names in ("compact", "dwarf"), ("assembly", "variables"), ("assembly", "universal"):
        seeds["+".join(names)] = SAME_LINK.join(seeds[name] for name in names)
    return seeds
