"""`mmap=True`: large constants stay backed by their file."""

import os
import random
import zlib

import orclink
import pytest
from kit import archive, asm, c, placed
from kit.checks import refused
from kit.process import MB, mappings, memory

pytestmark = pytest.mark.fresh_process

READER = """
extern const unsigned char begin[], end[];
EXPORT(byte) { return begin[ARG(0)]; }
EXPORT(start) { return (long)begin; }
EXPORT(sum) {
  unsigned long a = 1, b = 0;
  for (const unsigned char* at = begin; at < end; ++at) a = (a + *at) % 65521, b = (b + a) % 65521;
  return b << 16 | a;
}
"""
CONTENT = random.Random(0).randbytes(8 * MB + 123)


def weights(folder, section=".rodata", alignment=64, more="", name="weights.o"):
    data = placed(CONTENT, folder / "weights.bin")
    source = f"""
        .section {section}, "a"
        .balign {alignment}
        .globl begin, end
        begin: .incbin "{data}"
        end: {more}
    """
    return placed(asm(source), folder / name)


def mapped_bytes(path):
    ranges = [line.split()[0].split("-") for line in mappings() if str(path) in line]
    return sum(int(end, 16) - int(begin, 16) for begin, end in ranges)


@pytest.mark.parametrize("section", [".rodata", "weights"])
@pytest.mark.parametrize("alignment", [1, 64, 4096, 1 << 21])
def test_constants_are_the_files_pages(section, alignment, tmp_path):
    path, reader = weights(tmp_path, section, alignment), c(READER)
    orclink.load(c("int first_load;"))
    before, descriptors = memory("RssAnon"), os.listdir("/proc/self/fd")
    module = orclink.load([reader, path], mmap=True, keep_module_alive=False)
    assert module.sum() == zlib.adler32(CONTENT) and module.start() % alignment == 0
    assert memory("RssAnon") - before < 3 * MB and 7 * MB < mapped_bytes(path) < 9 * MB
    assert {line.split()[1] for line in mappings() if str(path) in line} == {"r--p"}
    assert os.listdir("/proc/self/fd") == descriptors
    del module
    assert mapped_bytes(path) == 0


def test_without_it_nothing_of_an_object_or_an_archive_stays_mapped(tmp_path):
    path = weights(tmp_path)
    library = archive(tmp_path / "weights.a", [path])
    grown = orclink.Library(libraries=[library])
    grown.add([library, c("int unused;")])
    grown.link()
    modules = [orclink.load([c(READER), file]) for file in (path, library)]
    for file in path, library:
        assert mapped_bytes(file) == 0
        os.truncate(file, 0)
    grown.add(c(READER))
    assert [module.sum() for module in [*modules, grown.module]] == [zlib.adler32(CONTENT)] * 3


def test_relocations_among_them_do_not_reach_the_file(tmp_path):
    path = weights(tmp_path, more=".balign 8; .globl self; self: .quad begin; .zero 100000")
    content, reader = path.read_bytes(), c("extern long self; EXPORT(get) { return self; }")
    modules = [orclink.load([c(READER), reader, path], mmap=True) for _ in range(2)]
    assert [module.get() for module in modules] == [module.start() for module in modules]
    assert mapped_bytes(path) > 14 * MB and path.read_bytes() == content


def test_the_next_module_finds_zeros_where_the_file_was(tmp_path):
    held = orclink.load(c("int keeps_the_region;"))
    module = orclink.load([c(READER), weights(tmp_path)], mmap=True, keep_module_alive=False)
    start = module.start()
    del module
    zeros = "char begin[9 << 20];"
    zeros += "EXPORT(start) { return (long)begin; }"
    zeros += "EXPORT(any) { int any = 0; for (int i = 0; i < 9 << 20; ++i) any |= begin[i]++; "
    module = orclink.load(c(zeros + "return any; }"))
    assert abs(module.start() - start) < 5 * MB and module.any() == 0 and held


@pytest.mark.parametrize("when", ["staged", "linked"])
def test_file_may_be_replaced_by_renaming(when, tmp_path):
    path = weights(tmp_path)
    library = orclink.Library(mmap=True)
    library.add([c(READER), path])
    if when == "linked":
        library.link()
        assert mapped_bytes(path) > 7 * MB
    os.replace(placed(bytes(path.stat().st_size), tmp_path / "other"), path)
    assert library.module.sum() == zlib.adler32(CONTENT)


def test_bytes_and_members_are_copied(tmp_path):
    path = weights(tmp_path)
    for item in path.read_bytes(), archive(tmp_path / "weights.a", [path]):
        assert orclink.load([c(READER), item], mmap=True).sum() == zlib.adler32(CONTENT)


def test_truncated_file_is_refused(tmp_path):
    path = weights(tmp_path)
    os.truncate(path, 4 * MB)
    refused(path, "weights.o", "truncated", mmap=True)
    assert mapped_bytes(path) == 0
