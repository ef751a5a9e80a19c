"""Exceptions through compact unwind encodings, which become DWARF, and through DWARF records."""

import re

import pytest
from kit import run as run_tool
from kit.macho import asm, cxx, llvm_tool, run
from kit.tools import IS_MACOS

FRAMELESS, DWARF, FRAME = 2, 3, 4


def modes(path):
    listing = run_tool([llvm_tool("llvm-objdump"), "--unwind-info", path])
    return {int(mode) for mode in re.findall(r"compact encoding: +0x\w(\w)", listing)}


COUNTED = """
    extern int destroyed;
    struct Counted { ~Counted() { ++destroyed; } };
    struct Base { virtual ~Base() {} int code = 0; };
    struct Derived : Base { Derived(int x) { code = x; } };
    inline NOINLINE void shared(void (*next)()) { Counted counted; next(); }
"""


@pytest.mark.parametrize(
    ("flags", "mode"),
    [
        ("-O0", FRAME),
        ("-O2 -g", FRAME),
        ("-O2 -femit-dwarf-unwind=always", FRAME),
        ("-O2 -fomit-frame-pointer", DWARF),
        ("-O2 -mbranch-protection=standard", DWARF),
    ],
)
def test_a_throw_crosses_objects_and_runs_destructors(flags, mode):
    thrower = """
        static void fail() { Counted counted; throw Derived(40); }
        void inner() {
          try { shared(fail); } catch (int) {} catch (...) { Counted counted; throw; }
        }
    """
    catcher = """
        int destroyed;
        void inner();
        int check() {
          try { shared(inner); } catch (const Base& error) { return error.code + destroyed; }
          return -1;
        }
    """
    objects = [cxx(COUNTED + source, flags) for source in (thrower, catcher)]
    assert mode in modes(objects[0])
    assert run(*objects) == 44


INTEGERS = [f"x{number}" for number in range(19, 29)]
FLOATS = [f"d{number}" for number in range(8, 16)]
REGISTERS = [(name, "long", "r") for name in INTEGERS] + [(name, "double", "w") for name in FLOATS]
FILL = "".join(f'register {kind} {name} asm("{name}") = {name[1:]};' for name, kind, _ in REGISTERS)
USE = "".join(f'asm volatile("" : "+{letter}"({name}));' for name, _, letter in REGISTERS)
COMPARE = "".join(f"CHECK({name} == {name[1:]});" for name, _, _ in REGISTERS)
# It keeps a value in each register that a callee must preserve.
CATCHER = f"""
    extern "C" void middle();
    extern "C" void (*signal(int, void (*)(int)))(int);
    extern "C" void fail(int) {{ throw 1; }}
    int check() {{
      signal(4, fail);
      {FILL} {USE}
      try {{ middle(); return -1; }} catch (int) {{}}
      {USE} {COMPARE}
      return 0;
    }}
"""


def middle(mode, registers):
    """A function that saves `registers`, overwrites them, and is then unwound."""
    size = 8 * len(registers) + 48
    lines = [".globl _middle", ".p2align 2", "_middle:", ".cfi_startproc", f"sub sp, sp, #{size}"]
    if mode == FRAME:
        lines += [f"add x16, sp, #{size - 16}", ".cfi_def_cfa w29, 16"]
    else:
        lines += [f".cfi_def_cfa_offset {size}"]
    saved = {FRAME: ["x30", "x29"], DWARF: ["x30"], FRAMELESS: []}[mode] + registers
    for slot, name in enumerate(saved, 1):
        lines += [f"str {name}, [sp, #{size - 8 * slot}]", f".cfi_offset {name}, {-8 * slot}"]
    lines += ["mov x29, x16"] * (mode == FRAME)
    lines += [f"mov {name}, #0" if name in INTEGERS else f"movi {name}, #0" for name in registers]
    # A frameless function cannot call, so the throw comes from the handler of its signal.
    lines += ["udf #0" if mode == FRAMELESS else "bl _fail", "ret", ".cfi_endproc"]
    return asm("\n".join(lines))


# macOS does not promise that a signal handler may throw.
@pytest.mark.parametrize("mode", [FRAME, DWARF] if IS_MACOS else [FRAME, DWARF, FRAMELESS])
@pytest.mark.parametrize(
    "registers",
    [INTEGERS + FLOATS, INTEGERS[2:4] + INTEGERS[8:] + FLOATS[2:4] + FLOATS[6:], []],
    ids=["all", "some", "none"],
)
def test_saved_registers_are_restored(mode, registers):
    function = middle(mode, registers)
    assert modes(function) == {mode}
    assert run(cxx(CATCHER), function) == 0


def test_more_personality_routines_than_compact_unwind_can_name():
    lines = []
    for index in range(5):
        callee = f"_level{index + 1}" if index < 4 else "_fail"
        lines.append(f"""
            .globl _level{index}
            _level{index}:
            .cfi_startproc
            .cfi_personality 155, _personality{index}
            stp x29, x30, [sp, #-16]!
            mov x29, sp
            .cfi_def_cfa w29, 16
            .cfi_offset w30, -8
            .cfi_offset w29, -16
            bl {callee}
            brk #0
            .cfi_endproc
        """)
    main = """
        static int digits;
        // Each notes the search phase, and lets the unwinder go on.
        #define PERSONALITY(n) extern "C" int personality##n(int, int actions) { \\
          if (actions & 1) digits = 10 * digits + n + 1; return 8; }
        PERSONALITY(0) PERSONALITY(1) PERSONALITY(2) PERSONALITY(3) PERSONALITY(4)
        extern "C" void level0();
        extern "C" void fail() { throw 1; }
        int check() { try { level0(); } catch (int) {} return digits; }
    """
    assert run(cxx(main), asm("\n".join(lines))) == 54321


def test_an_exception_from_the_hosts_runtime_is_caught():
    source = """
        struct Base { virtual ~Base() {} };
        struct Derived : Base {};
        NOINLINE Base& plain() { static Base base; return base; }
        int check() {
          try { (void)dynamic_cast<Derived&>(plain()); } catch (...) { return 1; }
          return 0;
        }
    """
    assert run(cxx(source, "-O0")) == 1
