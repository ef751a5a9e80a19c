"""A large member of an archive is read a piece at a time, as the link needs each piece."""

import os
import platform
import resource
import struct

import orclink
import pytest
from kit import archive, asm, c, cxx, placed
from kit.checks import refused
from kit.process import limited, memory
from kit.programs import random_program, results

ROOM = bytes(300_000)
# Puts what follows beyond the start of the file, which is always read.
FILLER = r'__asm__(".text\n.fill 1024, 4, 0");'


def in_large_members(objects, folder):
    """Bytes after an object's last table change nothing but its size."""
    members = [placed(o.read_bytes() + ROOM, folder / f"{n}.o") for n, o in enumerate(objects)]
    return orclink.whole_archive(archive(folder / "lib.a", members))


@pytest.mark.parametrize("seed", range(3))
def test_random_program_is_the_same(seed, tmp_path):
    objects = random_program(seed)
    whole = in_large_members(objects, tmp_path)
    assert results(orclink.load(whole)) == results(orclink.load(objects))


def test_thread_locals_and_exceptions(tmp_path):
    source = """
        static thread_local volatile int seven = 7;
        [[gnu::noinline]] static void fail(int value) { throw value; }
        EXPORT(run) { try { fail(seven); } catch (int caught) { return caught; } return 0; }
    """
    assert orclink.load(in_large_members([cxx(FILLER + source)], tmp_path)).run() == 7


def test_many_sections_with_gaps_of_every_size(tmp_path):
    count = 400
    source = "".join(
        f'.section .rodata.{n},"a"\nv{n}: .long {n}\n.section .gap.{n},""\n.fill {n * n % 3001}\n'
        for n in range(count)
    )
    table = ".data\n.globl table\ntable: .quad " + ",".join(f"v{n}" for n in range(count))
    user = c("extern const int* table[]; EXPORT(at) { return *table[ARG(0)]; }")
    module = orclink.load([user, in_large_members([asm(source + table)], tmp_path)])
    assert [module.at(n) for n in range(count)] == list(range(count))


def test_instruction_that_the_link_must_read(tmp_path):
    """It is an old assembler's call on x86-64, and one that needs a veneer on AArch64. Each leads
    to two places that no image could be near at once."""
    far = {"one": 0x1000, "other": 0x7000_0000_0000}
    code = {
        "x86_64": "mov $5, %eax; ret" + "".join(f"; .byte 0xe9; .long {n} - . - 4" for n in far),
        "aarch64": "adrp x1, one; adrp x0, other; lsr x0, x0, 44; sub x0, x0, 2; ret",
    }[platform.machine()]
    member = asm(f".text\n.fill 1024, 4, 0\n.globl five\nfive: {code}")
    user = c("long five(void); EXPORT(run) { return five(); }")
    assert orclink.load([user, in_large_members([member], tmp_path)], symbols=far).run() == 5


@pytest.mark.fresh_process
def test_debug_information_is_not_read(tmp_path):
    debug = r'__asm__(".section .debug_info,\"\"\n.fill 40000000, 1, 1\n.text");'
    library = archive(tmp_path / "lib.a", [c(debug + "int five(void) { return 5; }")])
    user, held = (
        c("int five(void), probe(void); EXPORT(run) { return five(); } void* p = probe;"),
        [],
    )

    def resolve(name):
        held.append(memory())
        return 8 if name == "probe" else None

    before = memory()
    assert orclink.load([user, library], symbols=resolve).run() == 5
    assert max(held) - before < 20_000_000


@pytest.mark.fresh_process
def test_member_needs_little_more_address_space_than_its_size(tmp_path):
    whole = in_large_members([c("EXPORT(run) { return 5; }")], tmp_path)
    with limited(resource.RLIMIT_AS, memory("VmSize") + 8_000_000):
        assert orclink.load(whole).run() == 5


@pytest.mark.parametrize("change", ["truncated", "overwritten"])
def test_change_between_the_tables_and_the_content_is_refused(change, tmp_path):
    member = c(FILLER + "extern char late[]; EXPORT(run) { return (int64_t)late; }")
    whole, path = in_large_members([member], tmp_path), tmp_path / "lib.a"
    os.utime(path, (1e9, 1e9))

    def resolve(name):
        if name == "late":
            path.write_bytes(b"" if change == "truncated" else bytes(path.stat().st_size))
            return 8
        return None

    with pytest.raises(orclink.LinkError, match=r"lib\.a\(0\.o\): it changed"):
        orclink.load(whole, symbols=resolve)


@pytest.mark.x86_64
def test_change_before_an_instruction_is_read_names_the_member(tmp_path):
    member = asm(".text\n.fill 1024, 4, 0\n.byte 0xe9; .long late - . - 4")
    whole = in_large_members([member], tmp_path)

    def resolve(name):
        (tmp_path / "lib.a").write_bytes(b"")
        return 8

    with pytest.raises(orclink.LinkError, match=r"lib\.a\(0\.o\): it changed"):
        orclink.load([c("int user;"), whole], symbols=resolve)


def test_archive_is_closed_before_constructors_run(tmp_path):
    source = """
        #include <fcntl.h>
        static int count_open(void) {
          int count = 0;
          for (int descriptor = 0; descriptor < 1000; ++descriptor)
            count += fcntl(descriptor, F_GETFD) != -1;
          return count;
        }
        static int at_start;
        __attribute__((constructor)) static void start(void) { at_start = count_open(); }
        EXPORT(extra) { return at_start - count_open(); }
    """
    assert orclink.load(in_large_members([c(source)], tmp_path)).extra() == 0


@pytest.mark.parametrize("field", [0x28, 0x3C, 0x3E], ids=["table", "count", "names"])
def test_damaged_header_gives_the_error_of_a_small_object(field, tmp_path):
    content = bytearray(c(FILLER + "int f(void) { return 1; }").read_bytes() + ROOM)
    struct.pack_into("<H", content, field, 0xFFF0)
    damaged = placed(bytes(content), tmp_path / "damaged.o")
    reason = refused(damaged, "damaged").partition("damaged.o: ")[2]
    assert refused(in_large_members([damaged], tmp_path)).endswith(reason)
