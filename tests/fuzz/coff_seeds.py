"""The first inputs of fuzz_coff.cc. They need no Windows header, so clang alone makes them."""

import struct

from kit import NEW_CLANG, SAMPLES, build, placed, run

SAME_LINK = b"< with >"
SOURCES = {
    "c++": """
        extern "C" int DllMain() { return 1; }
        struct Base { virtual ~Base() {} };
        template <class T> void fail(T x) { static Base once; throw x; }
        thread_local Base own;
        inline Base shared;
        __declspec(dllimport) int imported();
        __declspec(dllexport) inline int run() {
          try { fail(own); } catch (Base&) {}
          return imported();
        }
    """,
    "c": """
        #pragma comment(linker, "/alternatename:spare=weak /include:named /export:other=run")
        #pragma comment(linker, "/failifmismatch:key=1 /aligncomm:common,6 /defaultlib:\\"a b\\"")
        __attribute__((weak)) int weak(void) { return 1; }
        __attribute__((weak)) extern int absent;
        __thread int seeded = 3;
        int common, spare(void), numbered(void);
        int run(void) { return spare() + seeded + common + numbered() + !&absent; }
    """,
    "assembler": r"""
        .irp kind, largest, same_size, same_contents, newest
        .section .data$\kind,"dw",\kind,\kind
        .globl \kind
        \kind: .secrel32 \kind; .secidx \kind; .long \kind@IMGREL
        .section .CRT$XIU,"dr",associative,\kind
        .quad start
        .endr
        .text
        start: lea __ImageBase(%rip), %rax
    """,
}


def bigobj():
    """One section of code with one function. Compilers use this form only for huge objects."""
    kind = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
    header = struct.pack("<HHHHI16s16xIII", 0, 0xFFFF, 2, 0x8664, 0, kind, 1, 104, 1)
    section = struct.pack("<8s8xII12xI", b".text", 8, 96, 0x60500020)
    symbol = struct.pack("<8sIiHBB", b"first", 0, 1, 0x20, 2, 0)
    return header + section + b"\xc3" * 8 + symbol + struct.pack("<I", 4)


def coff_seeds(folder):
    def compiled(language, *flags):
        command = [
            NEW_CLANG.c,
            "--target=x86_64-pc-windows-msvc",
            *flags,
            "-c",
            f"-x{language}",
            "-",
        ]
        return build(command, SOURCES[language])

    files = {
        "cxx": compiled("c++", "-O1", "-std=c++17"),
        "older_cxx": compiled("c++", "-Os", "-std=c++17", "-fno-ms-tls-guards"),
        "c": compiled("c", "-O1", "-fcommon"),
        "comdats": compiled("assembler"),
        "tvm": SAMPLES / "tvm_callback.obj",
        "imports": folder / "imports.lib",
        "archive": folder / "archive.lib",
    }
    exports = placed(b"EXPORTS\nnamed == real\nnumbered @7 NONAME\n", folder / "imports.def")
    run(["llvm-dlltool-22", "-mi386:x86-64", "-Da.dll", "-d", exports, "-l", files["imports"]])
    run(["llvm-lib-22", f"-out:{files['archive']}", files["c"], files["comdats"]])
    seeds = {name: path.read_bytes() for name, path in files.items()}
    seeds["bigobj"] = bigobj()
    for names in ("comdats", "comdats"), ("c", "imports"), ("cxx", "archive"):
        seeds["+".join(names)] = SAME_LINK.join(seeds[name] for name in names)
    return seeds
