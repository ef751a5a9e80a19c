"""Checks that each file includes the standard headers whose names it uses.

    python .ci/check_std_includes.py [FOLDER...]     the FOLDERs are our C++ sources unless given

One standard header brings in others, but not the same ones in each library. So a file that leans on
that compiles here, and fails with Microsoft's or Apple's library. Our headers may pass one on.
"""

import functools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDERS = ("src", "include", "llvm/src")
# The names that each header declares, as patterns. The first header that matches is the one.
HEADERS = {
    "": "move forward swap pair size_t initializer_list",  # Every container's header needs these.
    "ranges": r"views::\w+ ranges::(\w+_view|subrange)",
    "algorithm": r"ranges::\w+ min max minmax clamp (min|max|minmax)_element (all|any|none)_of"
    r" (copy|count|fill|find|remove|replace|reverse|search)(_\w+)? adjacent_find equal"
    r" includes is_sorted\w* (lower|upper)_bound mismatch rotate (stable_)?sort swap_ranges"
    r" for_each transform unique(_copy)?",
    "array": "array to_array",
    "atomic": r"atomic\w* memory_order\w*",
    "bit": r"bit_\w+ count[lr]_\w+ popcount has_single_bit",
    "cfenv": r"fe[a-z]+(env|except) fenv_t",
    "charconv": "(from|to)_chars",
    "chrono": r"chrono::\w+ chrono_literals",
    "cmath": "copysign fabs fmax frexp hypot ilogb isfinite isinf isnan ldexp scalbn",
    "condition_variable": "condition_variable",
    "csetjmp": "jmp_buf longjmp",
    "csignal": "signal",
    "cstddef": "byte max_align_t",
    "cstdio": "fflush fprintf s[n]?printf sscanf",
    "cstdlib": "_Exit abort abs aligned_alloc calloc free getenv malloc strtou?ll",
    "cstring": "mem(chr|cmp|cpy|move|set) strerror strlen",
    "ctime": "time",
    "deque": "deque",
    "exception": "exception (make_)?exception_ptr (current|rethrow)_exception uncaught_exceptions",
    "filesystem": r"filesystem(::\w+)?",
    "fstream": "[io]fstream ios streamsize",
    "functional": "function greater hash identity less c?ref",
    "iterator": "back_inserter next prev ssize",
    "limits": "numeric_limits",
    "list": "list",
    "map": "map",
    "memory": r"(shared|unique|weak)_ptr make_(shared|unique)\w* enable_shared_from_this"
    r" uninitialized_\w+",
    "mutex": "mutex (adopt|defer)_lock lock_guard scoped_lock unique_lock",
    "new": "align_val_t bad_alloc nothrow",
    "numeric": "accumulate iota",
    "optional": "nullopt optional",
    "random": "random_device",
    "set": "set",
    "span": "span",
    "stdexcept": "invalid_argument length_error runtime_error",
    "string": "(w|u8|u16)?string getline to_string",
    "string_view": "(w|basic_)?string_view string_view_literals",
    "system_error": "errc error_code system_error",
    "thread": r"thread(::\w+)? this_thread::\w+",
    "tuple": "ignore tie tuple tuple_size_v",
    "type_traits": r"\w+_[tv]",
    "unordered_map": "unordered_map",
    "unordered_set": "unordered_set",
    "utility": r"cmp_\w+ exchange (make_)?index_sequence",
    "vector": "vector erase erase_if",
}
# What a header's own interface needs, or what the standard has it declare too.
ALSO_GIVES = {"string": {"string_view"}, "charconv": {"system_error"}}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
NAME = re.compile(r"\bstd::((?:(?:ranges|views|chrono|filesystem|this_thread)::)?\w+)\b(?!##)")
NOT_CODE = re.compile(r'//.*|"(?:\\.|[^"\\\n])*"|^#define (?:.*\\\n)*.*', re.MULTILINE)


@functools.cache
def header_of(name: str) -> str | None:
    matches = (h for h, names in HEADERS.items() if re.fullmatch(names.replace(" ", "|"), name))
    return next(matches, None)


@functools.cache
def included_by(path: Path, roots: tuple[Path, ...]) -> set[str]:
    found = {""}
    for header in INCLUDE.findall(path.read_text()):
        places = (folder / header for folder in (*roots, path.parent))
        ours = [place for place in places if place.is_file() and place != path]
        found |= included_by(ours[0], roots) if ours else {header, *ALSO_GIVES.get(header, ())}
    return found


def find_faults(roots: tuple[Path, ...]) -> Iterator[str]:
    for root in roots:
        files = sorted(path for path in root.rglob("*") if path.suffix in (".cc", ".h"))
        if not files:
            yield f"{root}: it has no files"
        for path in files:
            for name in sorted(set(NAME.findall(NOT_CODE.sub("", path.read_text())))):
                header = header_of(name)
                if header is None:
                    yield f"{path}: std::{name} is not listed in {Path(__file__).name}"
                elif header not in included_by(path, (root, *roots)):
                    yield f"{path}: std::{name} needs <{header}>"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(tuple(map(Path, sys.argv[1:] or FOLDERS)))) or None)
