"""Damaged files, such as a killed cache writer leaves, raise and never crash."""

import collections
import ctypes
import os
import random

import orclink
import pytest
from kit import CLANG, SAMPLES, archive, c, cxx, placed
from kit.checks import footprint, refused, silence
from kit.elf import SECTION_SIZE, Elf
from kit.probes import Notes
from kit.runtimes import CUDART_IMPORTS, CUTE_IMPORTS, mock_runtime, open_tvm_runtime

pytestmark = pytest.mark.fresh_process(timeout=300)

PLAIN = """
    #include <unistd.h>
    int counter = 3, *pointer = &counter, tentative;
    __thread int local = 1;
    EXPORT(run) { return *pointer + tentative + local + getpid(); }
"""
THROWING = """
    template <class T> __attribute__((noinline)) void fail(T x) { throw x; }
    EXPORT(run) { try { fail(ARG(0)); } catch (int64_t x) { return x; } return 0; }
"""
FAR = 1 << 40


def accepted_truncations(image, others=()):
    accepted, view = [], memoryview(image)
    for size in range(len(image)):
        try:
            orclink.load([*others, view[:size]])
        except orclink.LinkError:
            continue
        accepted.append(size)
    return accepted


@pytest.mark.x86_64
@pytest.mark.parametrize(
    "name", sorted(p.name for p in SAMPLES.iterdir() if p.suffixes in ([".o"], [".tar"]))
)
def test_every_truncation_of_a_sample_is_refused(name, tmp_path):
    Notes(tmp_path)
    ctypes.CDLL(str(mock_runtime(CUTE_IMPORTS + CUDART_IMPORTS)), ctypes.RTLD_GLOBAL)
    if name.endswith(".tar"):
        open_tvm_runtime()
    image, before = (SAMPLES / name).read_bytes(), footprint()
    with silence():
        assert accepted_truncations(image) == []
    assert footprint() == before
    orclink.load(image)  # So the damage was the only reason.


def test_every_truncation_of_an_archive_is_refused(tmp_path):
    parts = [c("int one(void) { return 1; }"), c("int two(void) { return 2; }")]
    user = c("int one(void), two(void); EXPORT(run) { return one() + two(); }").read_bytes()
    image = archive(tmp_path / "parts.a", parts).read_bytes()
    assert accepted_truncations(image, [user]) == []
    assert orclink.load([user, image]).run() == 3


VICTIMS = {
    "c": lambda: c(PLAIN, "-O2 -fPIC -fcommon"),
    "c++ by gcc": lambda: cxx(THROWING),
    "c++ by clang": lambda: cxx(THROWING, "-O1 -fPIC -g -ffunction-sections", CLANG),
    "tvm": lambda: SAMPLES / "tvm_callback.o",
    "cute": lambda: SAMPLES / "cute_host.o",
}
# The other values could make a constructor table or an IFUNC of arbitrary code, and run it.
HARMLESS_BYTES = [value for value in range(256) if value not in (14, 15, 16) and value & 15 != 10]


def check_corruptions(path, others, hot_ranges, rounds=2000):
    """After a crash, `path` holds the input that caused it."""
    image, chance, outcomes = path.read_bytes(), random.Random(7), collections.Counter()
    before = footprint()
    with path.open("r+b") as file, silence():
        for _ in range(rounds):
            damaged = bytearray(image)
            for _ in range(chance.choice([1, 1, 2, 4])):
                value = chance.choice([0, 1, 0x7F, 0xFF, *chance.sample(HARMLESS_BYTES, 4)])
                damaged[chance.choice(chance.choice([range(len(image)), *hot_ranges]))] = value
            os.pwrite(file.fileno(), damaged, 0)
            try:
                orclink.load([*others, path], keep_module_alive=False).implements_function("run")
                outcomes["loaded"] += 1
            except orclink.LinkError:
                outcomes["refused"] += 1
    assert min(outcomes["loaded"], outcomes["refused"]) > rounds // 50
    assert footprint() == before


@pytest.mark.parametrize(
    "victim",
    [*list(VICTIMS)[:3], *(pytest.param(n, marks=pytest.mark.x86_64) for n in ("tvm", "cute"))],
)
def test_corrupt_object_loads_or_is_refused(victim, tmp_path):
    path = placed(VICTIMS[victim](), tmp_path / "victim.o")
    elf = Elf(path)
    table, symbols = elf.header(), elf.section(".symtab")
    sections = range(table["shoff"], table["shoff"] + SECTION_SIZE * table["shnum"])
    check_corruptions(
        path, [], [sections, range(symbols["offset"], symbols["offset"] + symbols["size"])]
    )


def test_corrupt_archive_loads_or_is_refused(tmp_path):
    parts = [c("int one(void) { return 1; }"), c("int two(void) { return 2; }")]
    user = c("int one(void), two(void); EXPORT(run) { return one() + two(); }")
    check_corruptions(archive(tmp_path / "victim.a", parts), [user], [range(300)])


BAD_FIELDS = {
    "section table past the end": lambda elf: elf.edit_header(shoff=FAR),
    "section table that wraps": lambda elf: elf.edit_header(shoff=2**64 - 64),
    "too many sections": lambda elf: elf.edit_header(shnum=60_000),
    "odd section header size": lambda elf: elf.edit_header(shentsize=40),
    "no such name table": lambda elf: elf.edit_header(shstrndx=999),
    "content past the end": lambda elf: elf.edit_section(".text", offset=FAR),
    "content that wraps": lambda elf: elf.edit_section(".text", size=2**64 - 8),
    "section name past the end": lambda elf: elf.edit_section(".text", name=1 << 30),
    "alignment of three": lambda elf: elf.edit_section(".text", alignment=3),
    "no such string table": lambda elf: elf.edit_section(".symtab", link=999),
    "odd symbol size": lambda elf: elf.edit_section(".symtab", entsize=7),
    "relocations for no section": lambda elf: elf.edit_section(".rela.text", info=999),
    "relocations for zero-fill": lambda elf: elf.edit_section(".text", type=8),
    "symbol in no section": lambda elf: elf.edit_symbol("counter", section=999),
    "symbol past its section": lambda elf: elf.edit_symbol("counter", value=FAR),
    "symbol name past the end": lambda elf: elf.edit_symbol("counter", name=1 << 30),
    "common alignment of three": lambda elf: elf.edit_symbol("tentative", value=3),
    "site past its section": lambda elf: elf.edit_first_relocation(".rela.text", offset=FAR),
    "site across the section's end": lambda elf: elf.edit_first_relocation(
        ".rela.text", offset=elf.section(".text")["size"] - 1
    ),
    "relocation of no symbol": lambda elf: elf.edit_first_relocation(".rela.text", symbol=9999),
    "relocation of no type": lambda elf: elf.edit_first_relocation(".rela.text", type=9999),
    "unwind record past the end": lambda elf: elf.edit_word(".eh_frame", 0, 1 << 20),
}


@pytest.mark.parametrize("damage", BAD_FIELDS)
def test_impossible_field_is_refused(damage, tmp_path):
    elf = BAD_FIELDS[damage](Elf(VICTIMS["c"]()))
    refused(placed(elf, tmp_path / "damaged.o"), "damaged.o")


def test_constructor_entry_that_lost_its_symbol_is_refused(tmp_path):
    elf = Elf(c("volatile int n; __attribute__((constructor)) void init(void) { n = 1; }"))
    elf.edit_first_relocation(".rela.init_array", symbol=0, addend=16)
    refused(placed(elf, tmp_path / "damaged.o"), "damaged.o", "does not point at a function")


def test_group_with_no_such_member_is_refused(tmp_path):
    elf = Elf(cxx(THROWING)).edit_word(".group", 4, 999)
    refused(placed(elf, tmp_path / "damaged.o"), "damaged.o")
