"""The wheel's other faces, each in a process of its own: the command, the drop-in, C and C++."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import distribution

from kit import FFI_LIBRARY, ROOT, SAMPLES, c, cxx, require_package
from kit.checks import ANSWER
from kit.coff import FFI_IMPORTS, link
from kit.probes import NOTE, Notes

PACKAGE = require_package("orclink")
INCLUDE = f"-O0 '-I{PACKAGE / 'include'}'"
ORCLINK = [sys.executable, "-m", "orclink"]


def outcome(*command, **options):
    done = subprocess.run(command, input="", capture_output=True, text=True, **options)
    return done.returncode, done.stdout, done.stderr


def run_program(code, libraries, *arguments, folders=()):
    search = os.pathsep.join(map(str, [PACKAGE / "lib", *folders, os.environ["PATH"]]))
    program = link("-subsystem:console", code, *libraries, suffix=".exe")
    return outcome(program, *arguments, env={**os.environ, "PATH": search})


def test_wheel_is_for_windows():
    assert "Tag: py3-none-win_amd64" in distribution("orclink").read_text("WHEEL")


def test_manuals_example_runs():
    page = (ROOT / "docs" / "windows.md").read_text()
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    os.chdir(SAMPLES)
    exec(example, {})


def test_command_inspects_an_object():
    status, report, _ = outcome(*ORCLINK, "inspect", "--json", SAMPLES / "tvm_matmul.obj")
    assert status == 0
    assert "matmul" in str(json.loads(report)["exports"])


def test_client_of_upstream_runs_unchanged_through_the_drop_in():
    client = """if True:
        import ctypes, sys, tvm_ffi_orcjit
        print(tvm_ffi_orcjit.default_session().load_module(sys.argv[1]).answer())
        print(bool(ctypes.windll.kernel32.GetModuleHandleW("tvm_ffi_orcjit.dll")))
        sys.exit(5)
    """
    command = [sys.executable, "-c", client, c(ANSWER)]
    assert outcome(*command) == (5, "42\nTrue\n", "")
    assert outcome(*ORCLINK, "drop-in", "--", *command) == (5, "42\nFalse\n", "")


def test_retained_modules_are_destroyed_at_exit_newest_first(tmp_path):
    notes = Notes(tmp_path)
    source = """
        namespace { struct Named { const char* name; ~Named() { note(name); } }; }
        static Named global{"NAME"};
        static thread_local Named own{"thread's"};
        EXPORT(run) { return ARG(0) && *own.name; }
    """
    codes = [cxx(NOTE + source.replace("NAME", name)) for name in ("older", "newer")]
    script = """if True:
        import sys, orclink
        for n, path in enumerate(sys.argv[1:]):
            orclink.load(path, keep_module_alive=True).run(n)
    """
    assert outcome(sys.executable, "-c", script, *codes) == (0, "", "")
    assert notes.take() == "thread's newer older"


def test_c_program_needs_neither_python_nor_tvm_ffi():
    host = """
        #include <orclink/core.h>
        #include <stdio.h>
        int main(int count, char** words) {
          orclink_image* image = orclink_open(&(orclink_input){.path = words[1]}, 1, 0);
          if (!image) return puts(orclink_error()), 1;
          printf("%d ", ((int (*)(void))orclink_symbol(image, "caught"))());
          orclink_close(image);
          puts("closed");
        }
    """
    plugin = """
        #include <stdio.h>
        static struct Last { ~Last() { printf("destroyed "); } } last;
        static thread_local int code = 6;
        extern "C" int caught() { try { throw code; } catch (int x) { return x; } }
    """
    program = c(host, INCLUDE), [PACKAGE / "lib" / "orclink_core.lib"]
    assert run_program(*program, cxx(plugin)) == (0, "6 destroyed closed\n", "")
    status, message, _ = run_program(*program, "absent.obj")
    assert status == 1 and "absent.obj" in message


def test_cxx_example_runs_without_python():
    host, kernel = (
        cxx((ROOT / "examples" / name).read_text(), f"-std=c++20 {INCLUDE}")
        for name in ("cpp_host/host.cc", "cpp_kernel/dot.cc")
    )
    libraries = [PACKAGE / "lib" / "orclink.lib", FFI_IMPORTS]
    printed = "dot = 32\nValueError: lengths differ: 3 and 1\n" * 2 + "2 loads\n"
    assert run_program(host, libraries, kernel, folders=[FFI_LIBRARY.parent]) == (0, printed, "")
