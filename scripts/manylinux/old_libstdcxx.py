"""Writes a libstdc++.so for the linker, so that a new GCC's output runs with an old libstdc++.

usage: old_libstdcxx.py TOOL_PREFIX FOLDER

manylinux_2_28 allows the symbols of GCC 7's libstdc++. A stub library offers the linker only those,
and the few newer ones come from the compiler's static library. Linking all of it statically would
give orclink an exception runtime and a locale apart from those of the code that it loads.
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

NEWEST_ALLOWED = {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)}
# The members of libstdc++.a that may be linked. None has state that the process must share. A
# symbol from any other member fails the link.
STATIC_MEMBERS = re.compile(
    r"(lt\d+-)?"  # libtool's mark on a repeated name
    r"(eh_ptr|fs_dir|fs_ops|fs_path|functexcept|shared_ptr|snprintf_lite"
    r"|sstream-inst|string-inst|wstring-inst)\.o"
)
SECTIONS = {"FUNC": ".text", "OBJECT": ".data", "TLS": '.section .tdata,"awT"'}
SYMBOL = re.compile(
    r"(FUNC|OBJECT|TLS) +\w+ +DEFAULT +\d+ (\w+)@@?(GLIBCXX|CXXABI)_([\d.]+)$", re.M
)


def allowed_symbols(listing: str) -> dict[str, tuple[str, str]]:
    """The type and the newest allowed version of each name in the output of readelf."""
    rows = sorted(
        (tuple(map(int, number.split("."))), family, number, kind, name)
        for kind, name, family, number in SYMBOL.findall(listing)
    )
    return {
        name: (kind, f"{family}_{number}")
        for version, family, number, kind, name in rows
        if version <= NEWEST_ALLOWED[family]
    }


def main(prefix: str, folder: Path) -> None:
    def run(tool: str, *arguments: str, stdin: str = "") -> str:
        command = [prefix + tool, *arguments]
        return subprocess.check_output(command, input=stdin, text=True, cwd=folder).strip()

    shared, static = (run("g++", f"-print-file-name=libstdc++.{kind}") for kind in ("so", "a"))
    source = ""
    versions: dict[str, str] = {}
    for name, (kind, version) in allowed_symbols(
        run("readelf", "-W", "--dyn-syms", shared)
    ).items():
        source += f"{SECTIONS[kind]}\n.globl {name}\n.type {name}, STT_{kind}\n{name}: .quad 0\n"
        versions[version] = f"{versions.get(version, '')} {name};"
    (folder / "stub.map").write_text(
        "".join(f"{v} {{{names}}};\n" for v, names in versions.items())
    )
    link = "-Wl,-soname=libstdc++.so.6,--version-script=stub.map,-z,noexecstack"
    run("gcc", "-shared", "-nostdlib", link, "-xassembler", "-", "-o", "stub.so", stdin=source)

    members = list(filter(STATIC_MEMBERS.fullmatch, run("ar", "t", static).split()))
    run("ar", "x", static, *members)
    own_source = Path(__file__).resolve().with_name("newer_symbols.cc")
    run("g++", "-O2", "-fPIC", "-fvisibility=hidden", "-c", str(own_source))
    run("ar", "rcs", "newer.a", "newer_symbols.o", *members)
    run("strip", "--strip-debug", "newer.a")
    (folder / "libstdc++.so").write_text("GROUP(stub.so newer.a)\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
