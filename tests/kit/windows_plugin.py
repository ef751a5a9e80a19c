"""Which of the ordinary tests run on Windows. They share one process, since there is no fork."""

import gc
import os

import pytest

from kit.tools import ROOT

FILES = """
    windows
    api
    differential/test_flag_matrix.py
    ffi/test_context_slots.py ffi/test_conventions.py ffi/test_import_trees.py
    lifetime/test_constructors.py lifetime/test_exceptions.py lifetime/test_independence.py
    lifetime/test_keep_alive.py
    linking/test_archives.py linking/test_symbols.py linking/test_tls.py
    threads/test_library_races.py
    upstream/test_sessions.py
"""
# The tests of those files that cannot, by the start of their names.
LEFT_OUT = {}


def pytest_configure(config):
    config.option.share_process = True


def pytest_ignore_collect(collection_path):
    chosen = [ROOT / "tests" / name for name in FILES.split()]
    is_near = collection_path.is_relative_to
    return not any(is_near(path) or path.is_relative_to(collection_path) for path in chosen) or None


def pytest_collection_modifyitems(config, items):
    starts = tuple(f"test_{name}" for names in LEFT_OUT.values() for name in names.split())
    left_out = [
        item
        for item in items
        if item.name.startswith(starts) and item.path.parent.name != "windows"
    ]
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


def pytest_collection_finish():
    gc.freeze()  # It makes the collections below quick.


@pytest.fixture(autouse=True)
def _free_of_earlier_tests():
    gc.collect()
    folder = os.getcwd()
    yield
    os.chdir(folder)
