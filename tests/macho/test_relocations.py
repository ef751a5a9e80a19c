"""Every arm64 relocation, by running it and against ld64.lld's bytes."""

import random

import pytest
from kit import run as run_tool
from kit.macho import asm, c, dylib, launch, llvm_tool, refusal, run

TABLE = c("const char table[8192] __attribute__((aligned(16))) = {[16] = 3, [5008] = 7};")


def function(body):
    return asm(f".globl _check\n.p2align 2\n_check:\n{body}")


@pytest.mark.parametrize(
    "access",
    [
        "add x0, x0, {0}\n ldrb w0, [x0]",
        "ldrb w0, [x0, {0}]",
        "ldrh w0, [x0, {0}]",
        "ldr w0, [x0, {0}]",
        "ldr x0, [x0, {0}]",
        "ldr q0, [x0, {0}]\n fmov w0, s0",
    ],
)
def test_page_and_offset_with_an_addend(access):
    body = f"adrp x0, _table@PAGE + 5008\n {access.format('_table@PAGEOFF + 5008')}\n ret"
    assert run(function(body), TABLE) == 7


def test_a_branch_with_an_addend():
    target = asm(".globl _two\n _two: mov w0, #1\n ret\n mov w0, #2\n ret")
    assert run(function("b _two + 8"), target) == 2


def test_data_relocations():
    data = asm("""
        .data
        .p2align 3
        .globl _words
        _words:
        .quad _table + 16, _table - 8, _puts
        .quad _table - _words + 5
        .quad _table@GOT
        .long _words - _table - 3
        Lplace: .long _puts@GOT - Lplace
    """)
    main = """
        extern const char table[];
        extern struct { const char *a, *b, *host; int64_t far, *got; int32_t near, to_got; } words;
        int check(void) {
          const intptr_t distance = (intptr_t)table - (intptr_t)&words;
          CHECK(words.a == table + 16 && (intptr_t)words.b == (intptr_t)table - 8);
          CHECK(words.host == (char*)puts);
          CHECK(words.far == distance + 5 && words.near == -distance - 3);
          CHECK(*words.got == (intptr_t)table);
          CHECK(*(void**)((char*)&words.to_got + words.to_got) == puts);
          return 0;
        }
    """
    assert run(c(main), data, TABLE) == 0


def test_a_call_further_than_a_branch_reaches():
    there = function("stp x29, x30, [sp, #-16]!\n bl _far\n ldp x29, x30, [sp], #16\n ret")
    # Zero-fill keeps the file small, and the attribute makes it code.
    padding = asm(".section __TEXT,__padding,zerofill,pure_instructions\n .space 140 << 20")
    back = asm(".globl _near\n _near: add w0, w0, #2\n ret")
    far = asm("""
        .section __TEXT,__far,regular,pure_instructions
        .p2align 2
        .globl _far
        _far: adrp x1, _check@PAGE
              adr x0, _far
              sub x0, x0, x1
              lsr x0, x0, #20
              b _near
    """)
    assert run(there, back, padding, far) == 142


def test_a_misaligned_target_is_refused():
    body = "adrp x0, _table@PAGE + 4\n ldr x0, [x0, _table@PAGEOFF + 4]\n ret"
    assert "not aligned" in refusal(function(body), TABLE)


def random_atoms(chance, number, names):
    """One object's part of a section in which everything refers to everything else."""
    lines = [
        ".section __TEXT,__subject,regular,pure_instructions",
        f".p2align {4 if number else 12}",
    ]
    strong = [name for name in names if name.startswith(f"_s{number}")]
    weak = [
        name for name in names if name.startswith("_w") and (not number or chance.random() < 0.6)
    ]
    for name in chance.sample(strong + weak, len(strong + weak)):
        lines += [f".globl {name}", f".p2align {chance.choice([3, 3, 4])}", f"{name}:"]
        lines += [f".weak_definition {name}", f".private_extern {name}"] * (name in weak)
        for _ in range(chance.randrange(1, 6)):
            one, other = chance.sample(names, 2)
            addend = 8 * chance.randrange(1200)
            lines.append(
                chance.choice(
                    [
                        f"bl {one}",
                        f"b {one} + {addend}",
                        f"adrp x1, {one}@PAGE + {addend}",
                        f"add x1, x1, {one}@PAGEOFF + {addend + 1}",
                        f"ldrh w1, [x1, {one}@PAGEOFF + {addend + 2}]",
                        f"ldr x1, [x1, {one}@PAGEOFF + {addend}]",
                        f".long {one} - {other} - {addend}",
                        f".quad {one} - {other} + {addend}",
                        f".fill {addend // 32 + 1}, 4, {number + 1}",
                    ]
                )
            )
    return asm("\n".join([*lines, ".p2align 4"]))


@pytest.mark.parametrize("seed", range(4))
def test_layout_and_bytes_are_those_of_lld(seed, tmp_path):
    chance = random.Random(seed)
    names = [f"_w{index}" for index in range(12)]
    names += [f"_s{number}_{index}" for number in range(3) for index in range(8)]
    objects = [random_atoms(chance, number, names) for number in range(3)]
    dump = c("""
        extern char start[] __asm__("section$start$__TEXT$__subject");
        extern char end[] __asm__("section$end$__TEXT$__subject");
        int check(void) { return write(2, start, end - start); }
    """)
    section = tmp_path / "section"
    extract = [llvm_tool("llvm-objcopy"), f"--dump-section=__TEXT,__subject={section}"]
    run_tool([*extract, dylib(objects), tmp_path / "copy"])
    expected, done = section.read_bytes(), launch(*objects, dump)
    assert len(expected) > 4096
    assert int(done.stdout) == len(expected)

    def words(content):
        return [content[at : at + 4] for at in range(0, len(content), 4)]

    assert words(done.stderr) == words(expected)
