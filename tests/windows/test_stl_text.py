"""What Microsoft's <format> and <print> ask of the system."""

import ctypes
import msvcrt
import os
import struct
import subprocess
import sys
from ctypes import byref, c_int64, c_size_t, c_uint32, c_void_p

import pytest
from kit import ROOT
from kit.stl import Helpers

FILE_NOT_FOUND, INVALID_HANDLE, INVALID_PARAMETER = 2, 6, 87
KERNEL, RUNTIME = ctypes.WinDLL("kernel32"), ctypes.CDLL("ucrtbase")
KERNEL.CreateConsoleScreenBuffer.restype = RUNTIME._fdopen.restype = c_void_p


class Console(ctypes.Structure):
    _fields_ = (("value", c_int64), ("error", c_uint32))


@pytest.fixture(scope="module")
def std():
    return Helpers("__std_", "stl_text.cc")


def console_of(std, descriptor):
    """Closes the descriptor."""
    stream = c_void_p(RUNTIME._fdopen(descriptor, b"w"))
    answer = std.get_unicode_console_handle_from_file_stream(stream, result=Console)
    RUNTIME.fclose(stream)
    return answer


@pytest.mark.parametrize(("page", "longest"), [(1252, 1), (932, 2), (936, 2), (65001, 4)])
def test_lead_bytes_of_a_code_page(std, page, longest):
    record = ctypes.create_string_buffer(b"\xff" * 44, 44)
    assert std.get_cvt(page, record) == 0
    *facts, bits = struct.unpack("IIi32s", record)
    assert facts == [page, longest, 0]
    leads = [byte for byte in range(256) if KERNEL.IsDBCSLeadByteEx(page, byte)]
    assert int.from_bytes(bits, "little") == sum(1 << byte for byte in leads)
    assert bool(leads) == (longest == 2)


def test_unknown_code_page(std):
    assert std.get_cvt(12345, ctypes.create_string_buffer(44)) == INVALID_PARAMETER


def test_file_is_no_console(std, tmp_path):
    assert (
        console_of(std, os.open(tmp_path / "file", os.O_CREAT | os.O_WRONLY))[1] == FILE_NOT_FOUND
    )
    answer = std.get_unicode_console_handle_from_file_stream(None, result=Console)
    assert answer[1] == INVALID_PARAMETER
    assert std.print_to_unicode_console(c_void_p(-1), b"a", c_size_t(1)) == INVALID_PARAMETER
    assert std.print_newline_only_to_unicode_console(c_void_p(-1)) == INVALID_PARAMETER
    assert std.print_to_unicode_console(c_void_p(0), b"a", c_size_t(1)) == INVALID_HANDLE


def test_stream_on_a_console_gives_its_handle_and_text_reaches_it():
    """Wine gives a console without a window only to a new process."""
    script = "from windows.test_stl_text import use_console; use_console()"
    options = {"cwd": ROOT / "tests", "creationflags": subprocess.CREATE_NO_WINDOW}
    done = subprocess.run([sys.executable, "-c", script], input=b"", capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")


def use_console():
    std = Helpers("__std_", "stl_text.cc")
    for start in "", "a", "ab":  # So that each byte of a character lies at the end of a piece.
        screen = c_void_p(KERNEL.CreateConsoleScreenBuffer(0xC0000000, 3, None, 1, None))
        assert KERNEL.SetConsoleScreenBufferSize(screen, 300 << 16 | 200)
        data = (start + "€" * 3000).encode() + b"\xff"
        assert std.print_to_unicode_console(screen, data, c_size_t(len(data))) == 0
        assert std.print_newline_only_to_unicode_console(screen) == 0
        assert std.print_to_unicode_console(screen, b"", c_size_t(0)) == 0
        assert std.print_to_unicode_console(screen, b"end", c_size_t(3)) == 0
        shown = ctypes.create_unicode_buffer(3204)
        assert KERNEL.ReadConsoleOutputCharacterW(screen, shown, 3203, 0, byref(c_uint32()))
        assert shown.value == data.decode(errors="replace").ljust(3200) + "end"
        assert console_of(std, msvcrt.open_osfhandle(screen.value, 0)) == (screen.value, 0)
