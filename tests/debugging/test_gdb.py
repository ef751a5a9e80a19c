"""A real gdb, in batch mode."""

import os
import random
import re
import subprocess
import sys

import pytest
from kit import (
    CLANG,
    GCC,
    NEW_CLANG,
    SAMPLES,
    archive,
    c,
    cxx,
    require,
    require_package,
    run,
    shared,
    tool,
)
from kit.elf import Elf

KERNEL = """#line 1 "kernel.c"
int calls = 40;
__attribute__((noinline)) int inner(int factor, const char* label) {
  calls += factor;
  return calls + label[0];
}
__attribute__((noinline)) int middle(int count) { return inner(count * 2, "text") + 1; }
EXPORT(entry) { return middle(ARG(0)) + 1; }
"""
DEBUG = "-g -O0 -fPIC"
ENTRIES = "maintenance info jit"


def gdb_command(commands):
    settings = ["set breakpoint pending on", "set width 0", "set auto-load off"]
    settings.append("set debug-file-directory")  # Reading libc's DWARF is most of gdb's time.
    return [
        require("gdb"),
        *("-batch", "-nx", "-q"),
        *(f"-iex={setting}" for setting in settings),
        *(f"-ex={command}" for command in commands),
    ]


def gdb(program, *commands, **environment):
    done = subprocess.run(
        [*gdb_command(commands), "--args", *program],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, **environment},
        timeout=100,
    )
    return done.stdout.decode(errors="replace")


def count_entries(output):
    """How many entries each use of ENTRIES listed, where `echo @` ends each."""
    return [len(re.findall(r"^0x\w+ +0x\w+ +\d+", part, re.M)) for part in output.split("@")[:-1]]


def assert_quiet(output):
    noise = re.findall(r"^.*(?:warning|BFD|Dwarf Error|\?\? \(\)).*", output, re.M)
    assert not [line for line in noise if "randomization" not in line], output


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        (GCC, "-gdwarf-4"),
        (GCC, "-gdwarf-5 -g3 -ffunction-sections -fdata-sections"),
        (GCC, "-gz=zlib -fcommon"),
        (GCC, "-gz=zlib-gnu"),
        (CLANG, "-gdwarf-4 -fomit-frame-pointer -fno-asynchronous-unwind-tables"),
        (NEW_CLANG, "-gdwarf-5 -gz=zstd -ffunction-sections"),
    ],
)
def test_backtrace_has_names_lines_and_arguments(host, compiler, flags):
    kernel = c(KERNEL, f"{DEBUG} {flags}", compiler)
    output = gdb(
        [host, f"add:{kernel}", "call:entry"], "break inner", "run", "bt", "print calls", "continue"
    )
    assert re.search(r'#0 +inner \(factor=10, label=\w+ .*"text"\) at \S*kernel.c:3', output), (
        output
    )
    assert re.search(r"#1 .* in middle \(count=5\) at \S*kernel.c:6", output), output
    assert re.search(r"#3 .* in __tvm_ffi_entry .*\n(#.*\n)*#\d+ .* main .*host.cc", output)
    assert "$1 = 40" in output and "entry returned 168" in output
    assert_quiet(output)


def test_pending_breakpoint_by_line_in_optimised_code(host):
    program = [host, f"add:{c(KERNEL, '-g -O2 -fPIC')}", "call:entry"]
    output = gdb(program, "break kernel.c:3", "run", "bt")
    assert re.search(r"#0 +inner \(factor=(factor@entry=)?10,.* at \S*kernel.c:\d", output), output
    assert re.search(r"#1 .* in middle .*\n(#.*\n)*#\d+ .* main ", output), output


def test_object_without_dwarf_has_names_and_unwinds(host):
    program = [host, f"add:{c(KERNEL)}", "call:entry"]
    output = gdb(program, "break inner", "run", "bt", "print (int) calls")
    assert re.search(r"#1 .* in middle \(\)\n#2 .* in __tvm_ffi_entry \(\)", output), output
    assert " main ()" in output and "$1 = 40" in output
    assert_quiet(output)


def test_stepping_over_a_call_to_the_host(host):
    source = """#line 1 "kernel.c"
        int getpid(void);
        EXPORT(entry) {
          int known = getpid() > 0;
          return known + 1;
        }
    """
    program = [host, f"add:{c(source, DEBUG)}", "call:entry"]
    output = gdb(program, "break kernel.c:3", "run", "next", "print known", "finish")
    assert "$1 = 1" in output and "Value returned is $2 = 2" in output, output


def test_stepping_into_an_earlier_link(host):
    source = """#line 1 "later.c"
        int middle(int);
        EXPORT(later) {
          return middle(7);
        }
    """
    program = [host, f"add:{c(KERNEL, DEBUG)}", "link", f"add:{c(source, DEBUG)}", "call:later"]
    output = gdb(program, "break later.c:3", "run", "step", "bt")
    assert re.search(r"#0 +middle \(count=7\)", output), output


@pytest.mark.parametrize("compiler", [GCC, CLANG])
def test_thread_local_never_shows_a_wrong_value(host, compiler):
    kernel = c("__thread int mine = 3; EXPORT(entry) { return mine; }", DEBUG, compiler)
    output = gdb([host, f"add:{kernel}", "call:entry"], "break entry_body", "run", "print mine")
    assert "Breakpoint 1, entry_body" in output and not re.search(r"\$1 = (?!3)\d", output), output


def test_breakpoint_in_a_constructor_and_a_destructor(host):
    source = """
        __attribute__((constructor)) static void set_up(void) {}
        __attribute__((destructor)) static void tear_down(void) {}
    """
    program = [host, f"add:{c(source, DEBUG)}", "link", "drop"]
    output = gdb(program, "break set_up", "break tear_down", "run", "continue")
    assert "Breakpoint 1, set_up ()" in output and "Breakpoint 2, tear_down ()" in output, output


@pytest.mark.parametrize("flags", ["-gdwarf-4 -fdebug-types-section", "-gdwarf-5"])
@pytest.mark.parametrize("grows", [False, True])
def test_inline_function_shared_by_objects_and_an_archive(host, tmp_path, flags, grows):
    header = """#line 1 "shared.h"
        struct Pair { int left, right; };
        inline int shared_count = 7;
        inline int sum(Pair pair) {
          return pair.left + pair.right + shared_count;
        }
    """
    first, second, member = (
        cxx(f'{header}\n#line 1 "{name}.cc"\n{body}', f"{DEBUG} -fomit-frame-pointer {flags}")
        for name, body in {
            "first": "int first() { return sum({0, 0}); }",
            "second": "int member(int); EXPORT(entry) { return member(ARG(0)) + sum({1, 1}); }",
            "member": "int member(int seed) { return sum({seed, 2}); }",
        }.items()
    )
    library = archive(tmp_path / "lib.a", [member])
    steps = [f"add:{first}", *["link"] * grows, f"add:{second}", f"add:{library}", "call:entry"]
    commands = ["break sum", "break shared.h:4", "run", "continue", "bt", "print pair"]
    commands += ["print shared_count", "info break"]
    output = gdb([host, *steps], *commands)
    assert re.search(r"#1 .* in member \(seed=5\) at \S*member.cc:1\n#2 .*second.cc:1", output), (
        output
    )
    assert "{left = 5, right = 2}" in output and "$2 = 7" in output
    assert "MULTIPLE" not in output, "a discarded copy got a breakpoint"
    assert_quiet(output)


def test_large_member_of_an_archive(host, tmp_path):
    member = c(KERNEL + "const char padding[300000] = {1};", DEBUG)
    output = gdb([host, f"whole:{archive(tmp_path / 'lib.a', [member])}"], "break inner", "run")
    assert re.search(r"inner \(factor=10, .*\) at \S*kernel.c:3", output), output
    assert_quiet(output)


def test_unloading_withdraws_the_entry(host):
    steps = [f"add:{c(KERNEL, DEBUG)}", "call:entry", "checkpoint", "drop", "checkpoint"]
    look = [ENTRIES, "echo @", "continue"]
    output = gdb([host, *steps, *steps], "break Checkpoint", "run", *look * 4)
    assert count_entries(output) == [1, 0, 1, 0], output


def test_breakpoint_is_hit_again_after_a_reload(host):
    steps = [f"add:{c(KERNEL, DEBUG)}", "call:entry", "drop"]
    other = [f"add:{c('EXPORT(other) { return 3; }')}", "call:other", "drop"]
    output = gdb([host, *steps, *other, *steps], "break inner", "run", "continue", "continue")
    assert output.count("Breakpoint 1, inner") == 2 and "exited normally" in output, output


def test_switch_turns_it_off(host):
    program = [host, f"add:{c(KERNEL, DEBUG)}", "call:entry"]
    output = gdb(program, "break inner", "run", ORCLINK_DEBUG="0")
    assert "Breakpoint 1," not in output and "exited normally" in output, output


@pytest.mark.parametrize(("switch", "known_at_attach"), [("1", 1), ("", 0)])
def test_attaching(host, switch, known_at_attach):
    """Later loads are always seen; earlier ones if ORCLINK_DEBUG asked for it."""
    thread_local = c("__thread int mine; EXPORT(early) { return ++mine; }")
    steps = [f"add:{thread_local}", "call:early", "wait", f"add:{c(KERNEL, DEBUG)}", "call:entry"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([host, *steps], env={"ORCLINK_DEBUG": switch}, **pipes) as process:
        assert [process.stdout.readline() for _ in range(2)][1] == "waiting\n"
        resume = f"shell echo > /proc/{process.pid}/fd/0"
        commands = [f"attach {process.pid}", ENTRIES, "echo @", "break inner", resume, "continue"]
        done = subprocess.run(gdb_command(commands), capture_output=True, text=True, timeout=100)
    assert count_entries(done.stdout) == [known_at_attach], done
    assert "Breakpoint 1, inner (factor=10" in done.stdout, done
    assert_quiet(done.stdout + done.stderr)


def test_beside_another_jit_in_the_global_scope(host):
    """Its references find its own descriptor, although orclink's comes first in the scope."""
    other_jit = c("""
        #include <stdio.h>
        struct { int version, action; void *subject, *first; } __jit_debug_descriptor = {1};
        __attribute__((noinline)) void __jit_debug_register_code(void) { puts("its own hook"); }
        __attribute__((constructor)) static void start(void) {
          printf("its own list: %d\\n", __jit_debug_descriptor.first == 0);
          __jit_debug_register_code();
          fflush(stdout);
        }
    """)
    early = c("EXPORT(early) { return 1; }")
    steps = [f"add:{early}", "link", f"dlopen:{shared([other_jit])}", f"add:{c(KERNEL, DEBUG)}"]
    output = gdb([host, *steps, "call:entry"], "break inner", "run")
    assert "its own list: 1" in output and output.count("its own hook") == 1, output
    assert "Breakpoint 1, inner (factor=10" in output, output


def test_in_a_program_that_has_a_jit_of_its_own(host_with):
    other_jit = c(
        """
        struct { int version, action; void *subject, *first; } __jit_debug_descriptor = {1};
        __attribute__((noinline)) void __jit_debug_register_code(void) { asm volatile(""); }
    """,
        "-g -O2 -fPIC",
    )
    program = [host_with(other_jit), f"add:{c(KERNEL, DEBUG)}", "call:entry", "drop", "checkpoint"]
    look = [ENTRIES, "echo @", "continue"]
    commands = ["break inner", "break Checkpoint", "run", "print __jit_debug_descriptor", *look * 2]
    output = gdb(program, *commands)
    assert "Breakpoint 1, inner (factor=10" in output and count_entries(output) == [1, 0], output
    assert "{version = 1, action = 0, subject = 0x0, first = 0x0}" in output


@pytest.mark.parametrize("how", ["--strip-all", "--strip-debug"])
def test_hooks_are_found_in_a_stripped_loader(host, tmp_path, how):
    loader = require_package("orclink") / "lib" / "liborclink.so"
    run([tool("objcopy"), how, loader, tmp_path / loader.name])
    program = [host, f"add:{c(KERNEL, DEBUG)}", "call:entry"]
    search = f"set environment LD_LIBRARY_PATH {tmp_path}"
    output = gdb(program, search, "break inner", "run", "info sharedlibrary orclink")
    assert "Breakpoint 1, inner (factor=10" in output and str(tmp_path) in output, output


def test_damaged_dwarf_does_not_harm_the_load(host, tmp_path):
    rng = random.Random(1)
    steps = []
    for turn in range(200):
        damaged = Elf(c(KERNEL, f"{DEBUG} -gz" if turn % 2 else DEBUG))
        section = damaged.section(rng.choice([".debug_info", ".rela.debug_info"]))
        for _ in range(4):
            damaged[section["offset"] + rng.randrange(48)] = rng.randrange(256)
        (tmp_path / f"{turn}.o").write_bytes(damaged)
        steps += [f"add:{tmp_path}/{turn}.o", "call:entry", "drop"]
    assert run([host, *steps], env={"ORCLINK_DEBUG": "1"}) == "entry returned 168\n" * 200


@pytest.mark.x86_64
def test_tvm_kernel_from_python_beside_llvmlite():
    require_package("llvmlite")
    script = f"""if True:
        import ctypes, llvmlite.binding as llvm, numpy, orclink
        llvm.initialize_native_target(), llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine()
        engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly("define void @from_llvmlite() {{ ret void }}"), machine)
        engine.finalize_object()
        module = orclink.load({str(SAMPLES / "tvm_matmul.o")!r})
        ctypes.CFUNCTYPE(None)(engine.get_function_address("from_llvmlite"))()
        module.matmul(*numpy.ones((3, 128, 128), "float32"))
    """
    commands = ["break from_llvmlite", "break matmul_compute_", "run", "continue", "bt"]
    output = gdb([sys.executable, "-c", script], *commands)
    assert re.search(r"Breakpoint 1, .*from_llvmlite", output), output
    assert re.search(r"#0 .*matmul_compute_ \(\w+=.*\n(#.*\n)*#.*_PyEval_EvalFrame", output), output
