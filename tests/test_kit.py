"""The shared checks fail when they should, shown with a loader that is broken on purpose."""

import ctypes
import os

import orclink
import pytest
from kit import c, placed, shared
from kit.checks import ANSWER, refused

pytestmark = pytest.mark.fresh_process


@pytest.mark.parametrize(
    "fault", ["none", "module", "descriptor", "carrier", "output", "vague message"]
)
def test_refused_notices_a_fault(fault, tmp_path):
    real_load, kept = orclink.load, []
    library = shared([c("int unused;")])
    faults = {
        "module": lambda: kept.append(real_load(c(ANSWER))),
        "descriptor": lambda: os.dup(0),
        "carrier": lambda: kept.append(ctypes.CDLL(placed(library, tmp_path / f"{len(kept)}.so"))),
        "output": lambda: os.write(2, b"warning"),
    }

    def load(objects):
        if objects != "aligned.o":
            return real_load(objects)
        faults.get(fault, lambda: None)()
        raise orclink.LinkError("aligned.o: " + ("bad" if "vague" in fault else "bad alignment"))

    orclink.load = load
    if fault == "none":
        refused("aligned.o", "aligned.o", "align")
    else:
        with pytest.raises((AssertionError, pytest.fail.Exception)):
            refused("aligned.o", "aligned.o", "align")
