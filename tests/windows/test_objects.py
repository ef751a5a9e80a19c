"""What a COFF object can ask of a linker. Assembly stands in for what only cl.exe emits."""

import struct

import pytest
from kit import asm, c, cxx, placed
from kit.checks import refused
from kit.coff import archive, directives, load_with_system_linker

REL32, SECREL, SECREL7 = 4, 11, 12
CALLER = "int64_t probe(int64_t); EXPORT(run) { return probe(ARG(0)); }"
PROBE = ".text\n.globl probe\nprobe:\n"


def retyped(code, old, new):
    """The bytes of an object, with another type for its first section's first relocation."""
    image = bytearray(code.read_bytes())
    (table,) = struct.unpack_from("<I", image, 20 + 24)
    assert image[table + 8] == old
    image[table + 8] = new
    return bytes(image)


@pytest.mark.parametrize("extra", range(6))
def test_rel32_counts_from_the_end_of_its_instruction(load, extra):
    code = asm(PROBE + "movzbl steps+8(%rip), %eax; ret\n.data\nsteps: .byte 0,1,2,3,4,5,6,7,8")
    assert load([c(CALLER), retyped(code, REL32, REL32 + extra)]).run(0) == 8 - extra


def test_arrays_and_jump_tables_may_be_relative_to_the_image_base(load):
    code = asm(
        PROBE
        + """
        lea __ImageBase(%rip), %rdx
        mov cases@IMGREL(%rdx,%rcx,4), %eax
        add %rdx, %rax
        jmp *%rax
        header: movzwl (%rdx), %eax; ret
        variable: mov numbers@IMGREL(%rdx,%rcx,4), %eax; ret
        .section .rdata,"dr"
        cases: .long header@IMGREL, variable@IMGREL
        .data
        numbers: .long 5, 77
        """
    )
    module = load([c(CALLER), code])
    assert (module.run(0).to_bytes(2, "little"), module.run(1)) == (b"MZ", 77)


PLACES = """
    .section table$a,"dw"
    first: .fill 24
    .section table$b,"dw"
    .fill 8
    second: .quad 0
"""


def test_section_relative_addresses_count_from_the_output_section(load):
    words = ".secrel32 second+3\n.secidx first; .short 0\n.secidx second; .short 0\n"
    code = asm(f".data\n.globl words\nwords: {words}.secidx probe; .short 0\n{PLACES}{PROBE}ret")
    module = load([c("extern int words[]; EXPORT(word) { return words[ARG(0)]; }"), code])
    offset, first, second, text = map(module.word, range(4))
    assert offset == 35
    assert 0 < first == second != text > 0


@pytest.mark.orclink_only
def test_seven_bit_offset_is_patched(load):
    code = asm(f"{PROBE}.byte 0xb8\n.secrel32 second+2\nret\n{PLACES}")
    assert load([c(CALLER), retyped(code, SECREL, SECREL7)]).run(0) == 34


@pytest.mark.orclink_only
def test_absolute_32_bit_address_puts_the_image_low(load):
    code = asm(PROBE + "mov $number, %eax; mov (%rax), %eax; ret\n.data\nnumber: .long 61")
    assert load([c(CALLER), code]).run(0) == 61


def test_section_may_have_more_than_65535_relocations(load):
    table = asm(".data\n.globl table\ntable:\n.rept 70000\n.quad .\n.endr")
    user = c("""
        extern void* table[];
        EXPORT(right) {
          int n = 0;
          for (int i = 0; i < 70000; i++) n += table[i] == table + i;
          return n;
        }
    """)
    assert load([user, table]).right() == 70_000


def test_bigobj_has_more_than_65535_sections(load):
    code = asm(r"""
        .macro entry
        .section .data,"dw",discard,item\@
        .globl item\@
        item\@: .long \@
        .section list$b,"dr",associative,item\@
        .quad item\@
        .endm
        .rept 34000
        entry
        .endr
    """)
    assert code.read_bytes().startswith(b"\0\0\xff\xff")
    user = c("""
        __attribute__((section("list$a"))) int* const first = 0;
        __attribute__((section("list$c"))) int* const last = 0;
        EXPORT(sum) {
          int* const* volatile start = &first;
          int64_t sum = 0;
          for (int* const* item = start + 1; item != &last; item++) sum += **item;
          return sum;
        }
    """)
    assert load([user, code, code.read_bytes()]).sum() == sum(range(34_000))


def comdat(selection, *values):
    """`pick`, and an associated constructor that adds its first value to `runs`."""
    return asm(f"""
        .section .rdata,"dr",{selection},pick
        .globl pick
        pick: .long {", ".join(map(str, values))}
        .section .text,"xr",associative,pick
        count: addl ${values[0]}, runs(%rip); ret
        .section .CRT$XCU,"dr",associative,pick
        .quad count
    """)


PICKED = "extern int pick; int runs; EXPORT(seen) { return 1000 * pick + runs; }"


@pytest.mark.parametrize(
    ("selection", "copies", "kept"),
    [
        ("discard", [(1,), (2, 0)], 1),
        ("same_size", [(1,), (2,)], 1),
        ("same_contents", [(3, 4), (3, 4)], 3),
        ("largest", [(2, 0), (1,)], 2),
        ("one_only", [(5,)], 5),
    ],
)
def test_one_copy_of_a_comdat_is_kept_with_its_associates(load, selection, copies, kept):
    objects = [comdat(selection, *values).read_bytes() for values in copies]
    assert load([c(PICKED), *objects]).seen() == 1001 * kept


def test_larger_comdat_replaces_an_earlier_one(load):
    copies = [comdat("largest", *values) for values in [(1,), (2, 0, 0), (3, 0), (4, 0, 0)]]
    picked, runs = divmod(load([c(PICKED), *copies]).seen(), 1000)
    assert picked == 2
    assert runs == 2 or load is load_with_system_linker  # lld keeps the loser's associates too.


@pytest.mark.orclink_only
def test_newest_comdat_is_taken_as_any(load):
    assert load([c(PICKED), comdat("newest", 1), comdat("newest", 2)]).seen() == 1001


@pytest.mark.parametrize(
    ("selection", "second", "cause"),
    [
        ("one_only", (1,), "defined again"),
        ("same_size", (1, 0), "another size"),
        ("same_contents", (2,), "another value"),
    ],
)
def test_comdats_that_must_agree_are_checked(tmp_path, selection, second, cause):
    one = placed(comdat(selection, 1), tmp_path / "one.obj")
    two = placed(comdat(selection, *second), tmp_path / "two.obj")
    refused([c(PICKED), one, two], "duplicate", "pick", "one.obj", "two.obj", cause)


def test_weak_external_stands_for_another_objects_symbol(load):
    alias, spare = asm(".weak probe\nprobe = spare"), c("int64_t spare(int64_t x) { return 1; }")
    assert load([c(CALLER), alias, spare]).run(0) == 1
    assert load([c(CALLER), alias, spare, c("int64_t probe(int64_t x) { return 2; }")]).run(0) == 2


def test_dollar_sections_are_sorted_across_objects(load):
    part = '__attribute__((section("digits$%s"), used)) char %s = %d;\n'
    reader = """
        EXPORT(number) {
          char* volatile start = &a;
          int number = 0;
          for (char* digit = start; digit <= &z; digit++) number = 10 * number + *digit;
          return number;
        }
    """
    first = c(part % ("z", "z", 5) + part % ("m", "m", 3) + part % ("a", "a", 1) + reader)
    assert load([first, c(part % ("m", "n", 4) + part % ("b", "b", 2))]).number() == 12345


def test_import_pointer_may_lead_into_the_module(load):
    user = c("""
        __declspec(dllimport) int own(void);
        __declspec(dllimport) extern int number;
        EXPORT(sum) { return own() + number; }
    """)
    assert load([user, c("int number = 30; int own(void) { return 4; }")]).sum() == 34


def test_imported_function_has_one_address_in_all_objects(load):
    source = """
        long long llabs(long long);
        static void* volatile stored = llabs;
        EXPORT(%s) { return (int64_t)(ARG(0) ? stored : (void*)llabs); }
    """
    module = load([c(source % "left"), c(source % "right")])
    assert len({side(way) for side in (module.left, module.right) for way in (0, 1)}) == 1


def test_export_may_rename_and_pulls_from_an_archive(load, tmp_path):
    library = archive(tmp_path / "kernels.lib", [c("EXPORT(inner) { return 8; }")])
    assert load([directives("/EXPORT:__tvm_ffi_outer=__tvm_ffi_inner"), library]).outer() == 8


def test_common_symbol_pulls_no_member(load, tmp_path):
    user = c("int x; EXPORT(run) { return x; }", "-O2 -fcommon")
    assert load([user, archive(tmp_path / "values.lib", [c("int x = 42;")])]).run() == 0


def test_include_pulls_from_an_archive(load, tmp_path):
    member = cxx('extern "C" { extern int runs; int hook = ++runs; }')
    user, library = (
        c("int runs; EXPORT(run) { return runs; }"),
        archive(tmp_path / "a.lib", [member]),
    )
    assert load([user, library]).run() == 0
    assert load([user, directives('-include:"hook"'), library]).run() == 1


@pytest.mark.parametrize("option", ["INCLUDE", "EXPORT"])
def test_name_that_a_directive_requires_must_exist(option):
    refused(directives(f"/{option}:absent_hook"), "undefined", "absent_hook")


# Not `probe`, which the controls of other tests leave in the process.
HOOKED = CALLER.replace("probe", "unset")


def test_alternate_name_is_the_last_resort(load, tmp_path):
    parts = [
        c(HOOKED),
        directives("/alternatename:unset=spare"),
        c("int spare(void) { return 1; }"),
    ]
    library = archive(tmp_path / "real.lib", [c("int unset(void) { return 2; }")])
    assert (load(parts).run(0), load([*parts, library]).run(0)) == (1, 2)
    assert load([c(HOOKED), directives("/alternatename:unset=llabs")]).run(-6) == 6


def test_alias_of_nothing_is_undefined():
    circle = directives("/alternatename:unset=circular /alternatename:circular=unset")
    for alias in circle, asm(".weak unset\nunset = absent"):
        refused([c(HOOKED), alias], "undefined", "unset")


def test_settings_must_match(tmp_path):
    settings = [directives(f'/FAILIFMISMATCH:"RuntimeLibrary={kind}"') for kind in ("MD", "MT")]
    refused(settings, "RuntimeLibrary", "another value")


def test_debug_information_is_left_out(load):
    for flags in "-O0 -g -gcodeview", "-O2 -gdwarf":
        assert load(c("__thread int n = 3; EXPORT(run) { return n; }", flags)).run() == 3
