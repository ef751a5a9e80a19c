"""Archives, universal files, and files that are damaged or are something else."""

import struct

import pytest
from kit import build, placed
from kit import run as run_tool
from kit.macho import archive, asm, c, cxx, dylib, llvm_tool, refusal, run

MAIN = c("int first(void); int check(void) { return first(); }")
FIRST = c("int second(void); int first(void) { return 10 + second(); }")
SECOND = c("int second(void) { return 2; }")
UNUSED = c("void absent(void); __attribute__((constructor)) void unused(void) { absent(); }")


def for_target(target, source="int first(void) { return 99; }"):
    return build([llvm_tool("clang"), f"--target={target}", "-c", "-xc", "-"], source)


def universal(path, *slices, wide=False):
    run_tool([llvm_tool("llvm-lipo"), "-create", *["-fat64"] * wide, *slices, "-output", path])
    return path


@pytest.mark.parametrize(
    "options", ["--format=darwin qcs", "--format=darwin qcS", "--format=gnu qcs"]
)
def test_an_archive_gives_only_what_is_needed(options, tmp_path):
    library = archive(tmp_path / "lib.a", [SECOND, UNUSED, FIRST], *options.split())
    assert run(library, MAIN) == 12


@pytest.mark.parametrize("threshold", ["4294967296", "0"], ids=["SYMDEF", "SYMDEF_64"])
def test_the_index_spares_reading_other_members(threshold, tmp_path, monkeypatch):
    monkeypatch.setenv("SYM64_THRESHOLD", threshold)
    foreign = for_target("x86_64-apple-macos14", "int other;")
    library = archive(tmp_path / "lib.a", [foreign, SECOND, FIRST])
    assert (b"__.SYMDEF_64" in library.read_bytes()) == (threshold == "0")
    assert run(MAIN, library) == 12


@pytest.mark.parametrize("wide", [False, True])
def test_universal_objects(wide, tmp_path):
    others = [for_target("x86_64-apple-macos14"), for_target("arm64e-apple-macos14")]
    assert run(MAIN, universal(tmp_path / "all.o", *others, FIRST, wide=wide), SECOND) == 12
    assert "it has x86-64, arm64e" in refusal(universal(tmp_path / "others.o", *others, wide=wide))


def test_universal_archives(tmp_path):
    intel = archive(tmp_path / "intel.a", [for_target("x86_64-apple-macos14")])
    arm = archive(tmp_path / "arm.a", [FIRST, UNUSED, SECOND])
    both = universal(tmp_path / "both.a", intel, arm)
    assert run(MAIN, both) == 12
    assert "truncated" in refusal(MAIN, placed(both.read_bytes()[:-9], tmp_path / "cut.a"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: for_target("x86_64-apple-macos14"), "x86-64"),
        (lambda: for_target("arm64e-apple-macos14"), "arm64e"),
        (lambda: for_target("arm64-apple-ios17"), "compile for macOS"),
        (lambda: for_target("aarch64-linux-gnu"), "ELF"),
        (lambda: dylib([SECOND]), "shared library"),
        (lambda: c("int first(void) { return 1; }", "-flto"), "bitcode"),
        (lambda: asm(".section __DATA,__objc_classlist\n .quad 0"), "Objective-C"),
        (lambda: asm(".section __DATA,__interpose,interposing\n .quad 0, 0"), "not supported"),
        (lambda: b"", "empty"),
    ],
)
def test_another_kind_of_file_is_named_with_the_cause(make, cause, tmp_path):
    message = refusal(MAIN, placed(make(), tmp_path / "wrong.o"))
    assert "wrong.o" in message
    assert cause in message


SUBJECT = """
    thread_local int calls = 1;
    inline NOINLINE int twice(int x) { if (x > 9) throw x; return 2 * x; }
    int check() { try { return twice(calls); } catch (int) { return -1; } }
"""
# What a killed writer leaves: a short file, or one whose end was never written.
CUT_SHORT = """
    #include <orclink/core.h>
    char* strstr(const char*, const char*);
    static const unsigned char whole[] = {%s};
    static unsigned char copy[sizeof whole];
    static orclink_image* open_copy(size_t size) {
      return orclink_open(&(orclink_input){"cut.o", copy, size}, 1, 0);
    }
    int check(void) {
      for (size_t size = 0; size < sizeof whole; ++size) {
        CHECK(!open_copy(size) && strstr(orclink_error(), "cut.o"));
        if (size < %d) CHECK(!open_copy(sizeof whole) && strstr(orclink_error(), "cut.o"));
        copy[size] = whole[size];
      }
      CHECK(open_copy(sizeof whole));
      return 0;
    }
"""


def test_every_truncation_raises():
    content = cxx(SUBJECT).read_bytes()
    names = content.rindex(b"\0_check\0")
    assert run(c(CUT_SHORT % (",".join(map(str, content)), names))) == 0


@pytest.mark.parametrize(
    ("section", "field", "value", "cause"),
    [
        ("__text", "size", 1 << 30, "past the end"),
        ("__text", "alignment", 31, "alignment"),
        ("__text", "relocation_count", 1 << 28, "past the end"),
        ("__text", "relocation_offset", 1 << 20, "lies outside"),
        ("__text", "relocation_info", 0x2DFFFFFF, "no valid symbol"),
        ("__text", "relocation_info", 0xFD000000, "type 15"),
        ("__text", "relocation_info", 0x1C000000, "partner"),
        ("__thread_vars", "relocation_count", 0, "no initial value"),
        ("__compact_unwind", "relocation_count", 0, "unwind record"),
    ],
)
def test_a_damaged_field_raises(section, field, value, cause, tmp_path):
    content = bytearray(cxx(SUBJECT).read_bytes())
    header = content.index(section.encode().ljust(16, b"\0"))
    (relocations,) = struct.unpack_from("<I", content, header + 56)
    places = {
        "size": header + 40,
        "alignment": header + 52,
        "relocation_count": header + 60,
        "relocation_offset": relocations,
        "relocation_info": relocations + 4,
    }
    struct.pack_into("<I", content, places[field], value)
    message = refusal(placed(bytes(content), tmp_path / "damaged.o"))
    assert "damaged.o" in message
    assert cause in message
