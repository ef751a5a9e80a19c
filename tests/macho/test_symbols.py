"""How names are bound: weak, private, common, and those that the linker defines."""

import pytest
from kit import placed
from kit.macho import asm, c, cxx, output, refusal, run

RETURNS_VALUE = c("int value(void); int check(void) { return value(); }")


def value(number, attribute=""):
    return c(f"{attribute} int value(void) {{ return {number}; }}")


@pytest.mark.parametrize("order", [1, -1])
def test_a_strong_definition_beats_a_weak_one(order):
    assert run(RETURNS_VALUE, *[value(1, "WEAK"), value(2)][::order]) == 2


def test_the_first_weak_definition_wins_even_in_the_losers_file():
    loser = c("WEAK int value(void) { return 2; } int check(void) { return 10 * value(); }")
    assert run(value(1, "WEAK"), loser) == 10


def test_a_second_weak_definition_is_dropped_with_its_references():
    loser = c("""
        int absent(void);
        int before(void) { return 30; }
        WEAK int value(void) { return absent() + 1; }
        int after(void) { return 400; }
    """)
    main = c("int before(), value(), after(); int check() { return before() + value() + after(); }")
    assert run(main, value(2, "WEAK"), loser) == 432
    assert "absent" in refusal(main, loser, value(2, "WEAK"))


def test_a_section_is_not_cut_without_subsections_via_symbols():
    falls_through = asm(
        """
        .globl _check, _value
        .weak_definition _value
        _check: mov w0, #40
        _value: add w0, w0, #2
                ret
        """,
        subsections=False,
    )
    assert run(value(1), falls_through) == 42


def test_an_alternate_entry_stays_with_its_function():
    entries = asm("""
        .globl _value, _second
        .weak_definition _value
        .alt_entry _second
        _value:  mov w0, #1
        _second: add w0, w0, #5
                 ret
    """)
    main = c("int value(void), second(int); int check(void) { return 10 * value() + second(2); }")
    assert run(main, value(3, "WEAK"), entries) == 37


def test_inline_functions_and_their_statics_are_one():
    shared = """
        inline int& counter() { static int count; return count; }
        template <class T> struct Box {
          static inline T held = 5;
          virtual T get() { return held; }
        };
    """
    other = cxx(shared + "void bump() { ++counter(); Box<int>::held += 2; }", "-O0")
    main = (
        shared + "void bump(); int check() { bump(); return 10 * ++counter() + Box<int>().get(); }"
    )
    assert run(cxx(main, "-O0"), other) == 27


def test_a_private_extern_links_within_the_module_and_clashes_like_any_other():
    assert run(RETURNS_VALUE, value(7, "HIDDEN")) == 7
    assert "duplicate symbol" in refusal(RETURNS_VALUE, value(7, "HIDDEN"), value(8))


def test_weak_references_are_null_or_bound():
    source = """
        __attribute__((weak_import)) extern int absent(void), absent_data, abs(int);
        void* volatile table[] = {absent, &absent_data, abs};
        int check(void) {
          CHECK(!absent && !&absent_data && !table[0] && !table[1]);
          CHECK(table[2] && ((int (*)(int))table[2])(-3) == 3);
          return 0;
        }
    """
    assert run(c(source)) == 0


def test_common_symbols_merge_to_the_largest_and_most_aligned():
    small = c("char shared[8]; char next[8]; char* theirs(void) { return shared; }", "-O2 -fcommon")
    large = """
        __attribute__((aligned(4096))) char shared[5000];
        extern char next[8];
        char* theirs(void);
        int check(void) {
          CHECK(theirs() == shared && (uintptr_t)theirs() % 4096 == 0);
          for (int i = 0; i < 5000; ++i) CHECK(theirs()[i]++ == 0);
          CHECK(next[0] == 0);
          return 0;
        }
    """
    assert run(small, c(large, "-O2 -fcommon")) == 0


@pytest.mark.parametrize("attribute", ["", "WEAK"])
@pytest.mark.parametrize("order", [1, -1])
def test_any_definition_beats_a_common_symbol(attribute, order):
    """ELF's linkers prefer the common symbol to a weak definition. Apple's does not."""
    common = c("int number; int check(void) { return number; }", "-O2 -fcommon")
    assert run(*[common, c(f"{attribute} int number = 9;")][::order]) == 9


def test_zero_fill_and_alignment():
    source = """
        static volatile char large[40 << 20];
        volatile char exported[3];
        __attribute__((aligned(16384))) const volatile char constant[] = "x";
        __attribute__((aligned(32768))) volatile char variable[] = "y";
        int check(void) {
          volatile uintptr_t first = (uintptr_t)constant, second = (uintptr_t)variable;
          CHECK(first % 16384 == 0 && second % 32768 == 0 && *constant == 'x' && *variable == 'y');
          CHECK(large[0]++ == 0 && large[sizeof large - 1]++ == 0 && exported[2] == 0);
          return 0;
        }
    """
    assert run(c(source)) == 0


def test_the_leading_underscore_is_part_of_the_name():
    definitions = asm("""
        .globl value, _value, __value
        value:   mov w0, #1
                 ret
        _value:  mov w0, #20
                 ret
        __value: mov w0, #300
                 ret
    """)
    main = """
        int bare(void) __asm__("value"), value(void), _value(void);
        int check(void) { return bare() + value() + _value(); }
    """
    assert run(c(main), definitions) == 321
    assert run(definitions, name="_value") == 300
    assert "puts" in refusal(c('int bare(void) __asm__("puts"); int check() { return bare(); }'))


def test_absolute_symbols_and_aliases():
    definitions = asm("""
        .globl _answer, _near, _far
        _answer = 42
        _local: mov w0, #5
                ret
        _near = _local
        _far = _value
    """)
    main = """
        extern char answer[];
        int near(void), far(void);
        int check(void) { return (intptr_t)answer + 100 * near() + 1000 * far(); }
    """
    assert run(c(main), definitions, value(7)) == 7542


def test_section_bounds():
    def items(*numbers):
        attribute = '__attribute__((used, section("__DATA,__items")))'
        return c("".join(f"{attribute} static int item{n} = {n};" for n in numbers))

    main = """
        extern int start[] __asm__("section$start$__DATA$__items");
        extern int end[] __asm__("section$end$__DATA$__items");
        extern char none[] __asm__("section$start$__DATA$__none");
        extern char none_end[] __asm__("section$end$__DATA$__none");
        int check(void) {
          char* volatile first = none;
          int digits = first == none_end;
          for (int* item = start; item != end; ++item) digits = 10 * digits + *item;
          return digits;
        }
    """
    elsewhere = c('__attribute__((used, section("__TEXT,__items"))) static const int other = 9;')
    assert run(items(2, 3), c(main), elsewhere, items(4)) == 1234


def test_dso_handle_is_a_mach_header():
    source = """
        extern uint32_t __dso_handle[], _mh_dylib_header[];
        int check(void) {
          uint32_t* volatile header = __dso_handle;
          CHECK(header == _mh_dylib_header && header[0] == 0xfeedfacf && header[1] == 0x100000c);
          return 0;
        }
    """
    assert run(c(source)) == 0


def test_constructors_and_destructors_run_in_order():
    def noisy(name):
        return cxx(f"""
            static struct {name} {{
              {name}() {{ puts("+{name}"); }}
              ~{name}() {{ puts("-{name}"); }}
            }} it;
        """)

    main = c("""
        int atexit(void (*)(void));
        static void bye(void) { puts("atexit"); }
        __attribute__((destructor)) static void fini(void) { puts("fini"); }
        int check(void) { return atexit(bye); }
    """)
    expected = ["+a", "+b", "0", "atexit", "-b", "fini", "-a"]
    assert output(noisy("a"), main, noisy("b")) == expected


def test_mod_term_func():
    terminator = asm("""
        .section __DATA,__mod_term_func,mod_term_funcs
        .p2align 3
        .quad _bye
    """)
    main = c('void bye(void) { puts("bye"); } int check(void) { return 1; }')
    assert output(main, terminator) == ["1", "bye"]


def test_init_offsets(tmp_path):
    offsets = asm("""
        .section __TEXT,__init_offsets
        .p2align 2
        .long _second - ___dso_handle
        .long _third - ___dso_handle
    """).read_bytes()
    # No directive gives a section this type, so it is set in the section's header.
    flags = offsets.index(b"__init_offsets\0\0__TEXT") + 64
    offsets = placed(offsets[:flags] + b"\x16" + offsets[flags + 1 :], tmp_path / "offsets.o")
    main = c("""
        volatile int digits;
        __attribute__((constructor)) static void first(void) { digits = 1; }
        void second(void) { digits = 10 * digits + 2; }
        void third(void) { digits = 10 * digits + 3; }
        int check(void) { return digits; }
    """)
    assert run(main, offsets) == 123


def test_an_undefined_symbol_is_named_as_in_the_source(tmp_path):
    user = cxx("int missing(int); int check() { return missing(1) + 1; }")
    message = refusal(placed(user, tmp_path / "user.o"))
    assert "missing(int)" in message
    assert "check" in message
    assert "user.o" in message
