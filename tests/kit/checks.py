"""Checks on orclink itself, which have no control."""

import contextlib
import ctypes
import operator
import os
import re
import tempfile

import orclink
import pytest

from kit.compilers import c
from kit.tools import IS_MACOS, IS_WINDOWS

ANSWER = "EXPORT(answer) { return 42; }"


def footprint():
    """What orclink says that it holds. Compare it only inside a `fresh_process` test.

    It counts no page of a link that failed; scale/test_memory.py measures those."""
    return {name: value for name, value in orclink.stats().items() if name != "total_loads"}


def held_by_process():
    """What orclink's own counts cannot show: descriptors, threads, and dlopen's list of objects,
    in which every region and every thread-local block is."""
    if IS_WINDOWS:
        return ()  # windows/test_memory.py looks at pages and files instead.
    if IS_MACOS:
        return (len(os.listdir("/dev/fd")),)
    objects = []
    visit = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: objects.append(None) or 0)
    ctypes.CDLL(None).dl_iterate_phdr(visit, None)
    return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")), len(objects)


def refused(objects, *facts, error=orclink.LinkError, **options):
    """The load raises `error` with all `facts` in its text, which is returned. It prints nothing,
    leaves nothing behind, and the next load works. A fact that is a tuple lists alternatives."""
    before, held = footprint(), []
    for _ in range(2):  # The first may leave an empty region and its named libraries.
        with silence(), pytest.raises(error) as raised:
            orclink.load(objects, **options)
        assert footprint() == before, f"the failed load changed {before} to {footprint()}"
        held.append(held_by_process())
    assert all(map(operator.le, held[1], held[0])), f"failed loads pile up: {held}"
    message = str(raised.value)
    _assert_says(message, facts)
    assert orclink.load(c(ANSWER)).answer() == 42, "the next load is wrong"
    return message


def _assert_says(message, facts):
    # A temporary folder is named after its test, which would supply many a fact.
    text = " ".join(
        re.split(r"[/\\]", word)[-1] if "pytest-" in word else word for word in message.split()
    )
    for fact in facts:
        for word in [fact] if isinstance(fact, str) else fact:
            # Nor may one fact supply another, as "aligned.o" would "align".
            longer = [other for other in facts if isinstance(other, str) and word != other]
            rest = text
            for other in longer:
                rest = rest.replace(other, "\0") if word in other else rest
            if word in rest:
                break
        else:
            pytest.fail(f"{fact!r} is not in {message!r}")


@contextlib.contextmanager
def silence():
    """Fails if anything is written to standard output or standard error."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with tempfile.TemporaryFile() as captured:
        for descriptor in saved:
            os.dup2(captured.fileno(), descriptor)
        try:
            yield
        finally:
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
        captured.seek(0)
        printed = captured.read()
    assert not printed, f"printed {printed!r}"
