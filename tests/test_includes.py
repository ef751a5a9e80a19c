"""The check of includes that `make lint` runs fails when it should."""

import subprocess
import sys
from pathlib import Path

import pytest
from kit import placed

SCRIPT = Path(__file__).parents[1] / ".ci" / "check_includes.py"


def check(folder):
    done = subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True)
    return done.returncode, done.stderr.strip()


@pytest.mark.parametrize(
    ("header", "allowed", "forbidden"),
    [
        ('"format/object.h"', "link", "cpu"),
        ('"link/link.h"', "load", "os/linux"),
        ('"link/passes.h"', "load", "tvmffi"),
        ('"load/process.h"', "capi", "link"),
        ('"tvmffi/request.h"', "compat", "load"),
        ('"os/os.h"', "load", "link"),
        ('"os/linux/system.h"', "os/linux/cpu", "load"),
        ('"format/elf/elf.h"', "os/linux", "link"),
        ("<format/coff/coff.h>", "os/windows", "os/posix"),
        ("<elf.h>", "format/elf", "format"),
        ("<elf.h>", "os/linux", "os/posix"),
        ("<link.h>", "os/linux", "os/posix"),
        ("<sys/mman.h>", "os/posix", "load/memory"),
        ("<unistd.h>", "os/linux", "format/elf"),
        ("<windows.h>", "os/windows", "os"),
        ("<llvm/Support/Error.h>", "os/linux", "link"),
        ("<llvm/Support/Error.h>", "os/posix", "format/coff"),
        ("<tvm/ffi/any.h>", "tvmffi", "capi"),
    ],
)
def test_header_is_refused_only_where_it_does_not_belong(header, allowed, forbidden, tmp_path):
    source = f"#include <vector>\n#include {header}\n".encode()
    placed(source, tmp_path / allowed / "a.cc")
    assert check(tmp_path) == (0, "")
    wrong = placed(source, tmp_path / forbidden / "b.h")
    assert check(tmp_path) == (1, f"{wrong}:2: {forbidden} must not include {header[1:-1]}")


@pytest.mark.parametrize(
    ("file", "complaint"),
    [("os/linux/a.cc", "must not include"), ("new/a.cc", "not listed"), (None, "no files")],
)
def test_check_cannot_be_walked_around(file, complaint, tmp_path):
    if file:
        placed(b'#include "../../load/process.h"', tmp_path / file)
    status, text = check(tmp_path)
    assert status == 1 and complaint in text
