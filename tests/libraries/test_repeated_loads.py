"""What is remembered of named libraries never changes what a later load binds to."""

import ctypes

import orclink
import pytest
from kit import c, shared
from kit.checks import refused
from kit.process import together

pytestmark = pytest.mark.fresh_process

USER = "int vendor(void); EXPORT(ask) { return vendor(); }"
ENOUGH_TO_BE_REMEMBERED = 10


def vendor(number):
    return str(shared([c(f"int vendor(void) {{ return {number}; }}")]))


def answers(*libraries):
    user = c(USER)
    return {orclink.load(user, libraries=libraries).ask() for _ in range(ENOUGH_TO_BE_REMEMBERED)}


@pytest.mark.parametrize("was_open", [False, True])
def test_library_that_becomes_global_later_wins(was_open):
    named, rival = vendor(1), vendor(2)
    if was_open:  # Making it global then opens no file.
        ctypes.CDLL(rival)
    assert answers(named) == {1}
    ctypes.CDLL(rival, ctypes.RTLD_GLOBAL)
    assert answers(named) == {2}


def test_export_is_not_offered_to_a_module_that_does_not_name_its_library():
    assert answers(vendor(1)) == {1}
    refused(c(USER), "vendor")
    refused(c(USER), "vendor", libraries=["libm.so.6"])


def test_supplied_symbol_comes_before_a_remembered_export():
    named, own = vendor(1), ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 7)
    assert answers(named) == {1}
    assert orclink.load(c(USER), libraries=[named], symbols={"vendor": own}).ask() == 7


def test_each_list_keeps_its_order_when_threads_use_more_lists_than_are_remembered():
    libraries = [vendor(number) for number in range(4)]
    pairs = [(first, second) for first in range(4) for second in range(4)]
    c(USER)

    def job():
        return [answers(libraries[first], libraries[second]) for first, second in pairs]

    assert together(job, job, job) == [[{first} for first, _ in pairs]] * 3
