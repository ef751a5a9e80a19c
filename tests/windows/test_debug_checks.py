"""The checks of cl.exe's /RTC1. clang does not emit them, so C lays the frames out by hand."""

import subprocess
import sys

import orclink
import pytest
from kit import c

CHECKED = """
    typedef struct { int addr, size; const char* name; } _RTC_vardesc;
    typedef struct { int varCount; _RTC_vardesc* variables; } _RTC_framedesc;
    void _RTC_InitBase(void), _RTC_Shutdown(void), _RTC_UninitUse(const char*);
    void _RTC_CheckStackVars(void*, _RTC_framedesc*), _RTC_AllocaHelper(void*, size_t, void**);
    void _RTC_CheckStackVars2(void*, _RTC_framedesc*, void*);
    __attribute__((used, section(".rtc$IMZ"))) static void (*const start)(void) = _RTC_InitBase;
    __attribute__((used, section(".rtc$TMZ"))) static void (*const stop)(void) = _RTC_Shutdown;

    static _RTC_vardesc variables[] = {{8, 5, "first"}, {32, 16, "second"}};
    static _RTC_framedesc frame = {2, variables};

    /* Zeroes the bytes from ARG(0) to ARG(1). The frame is at 0, and the blocks at 64 and 128. */
    EXPORT(run) {
      char stack[192] = {0};
      void* blocks = 0;
      __builtin_memset(stack, 0xcc, 64);
      _RTC_AllocaHelper(stack + 64, 64, &blocks), _RTC_AllocaHelper(stack + 128, 64, &blocks);
      __builtin_memset(stack + ARG(0), 0, ARG(1) - ARG(0));
      if (ARG(0) < 32) _RTC_CheckStackVars(stack, &frame);
      else _RTC_CheckStackVars2(stack, ARG(0) < 64 ? &frame : 0, blocks);
      return (char*)blocks - stack;
    }
    EXPORT(uninitialised) { _RTC_UninitUse("total"); return 0; }
"""


def test_writes_inside_variables_and_blocks_pass():
    module = orclink.load(c(CHECKED))
    for inside in (8, 13), (32, 48), (96, 124), (160, 188):
        assert module.run(*inside) == 128


@pytest.mark.parametrize(
    ("call", "report"),
    [
        ("run(7, 13)", "overwritten next to first"),
        ("run(32, 49)", "overwritten next to second"),
        ("run(96, 125)", "overwritten next to a block from alloca"),
        ("run(159, 188)", "overwritten next to a block from alloca"),
        ("uninitialised()", "no value was given to total"),
    ],
)
def test_fault_ends_the_process_with_a_report(call, report):
    script = f"import orclink, sys; orclink.load(sys.argv[1]).{call}"
    command = [sys.executable, "-c", script, c(CHECKED)]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.returncode != 0 and report in done.stderr
