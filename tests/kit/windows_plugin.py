"""Which of the ordinary tests run on Windows. They share one process, since there is no fork."""

import gc
import os

import pytest
import tvm_ffi
from tvm_ffi.registry import list_global_func_names

from kit.tools import ROOT

FILES = """
    windows
    api/test_address.py api/test_describe.py api/test_library.py api/test_load.py
    api/test_supplied_symbols.py api/test_tar.py api/test_whole_archive.py
    differential/test_flag_matrix.py
    ffi/test_context_slots.py ffi/test_conventions.py ffi/test_import_trees.py
    lifetime/test_constructors.py lifetime/test_exceptions.py lifetime/test_independence.py
    lifetime/test_keep_alive.py
    linking/test_archives.py linking/test_symbols.py linking/test_tls.py
    threads/test_library_races.py
    upstream/test_sessions.py
"""
# The tests of those files that cannot, by the start of their names. Where Windows has a rule of
# its own, a test in windows/ checks that.
LEFT_OUT = {
    "ELF's features and names": """
        indirect_function ifunc_ cxx_function_goes_by legacy_ctors first_comdat_group_wins
        functions_are_those_that_a_lookup only_visible_prefixed tls_local_exec tls_of_a_host_library
        every_access_reaches_a_host thread_locals_and_exceptions_cross_links any_address_arrives
        common_symbol_pulls_only name_is_wanted_again_when_a_common static_ifunc_
        pie_code_that_cannot_reach
    """,
    "ELF's order of destructors": """
        link_runs_constructors_once_and constructors_and_destructors_follow_priority
    """,
    "It edits a string that COFF merges by name": "equal_priority_constructors",
    "POSIX's functions and Linux's files": """
        libraries_may_be_paths_strings loads_leave_no_descriptor later_objects_reach_earlier_hidden
        function_of_a_ctypes_library pic_code_uses_variables registered_context_slots_are_filled
        function_has_one_address every_first_lookup_sees_one_finished sessions_own_their_slabs
        the_runtime_paths_are the_compiler_is_asked weak_undefined_is_null[control]
    """,
    "Wine aligns thread-locals to at most 16 bytes": "tls_is_shared_across_objects_not_modules",
    "Packages that are not installed there": """
        function_and_array_are_used_through_cffi cffi_callback numba_cfunc
    """,
    "It counts all modules, so it needs a process of its own": """
        address_outlives_its_module failed_lookup_retains_nothing modules_follow modules_include
        modules_leave_out modules_links_nothing modules_while global_functions empty_library_has_no
        default_retains_a_module_that_uses_one stats_count the_global_function_frees_only
    """,
    "It lists Python's modules, so it needs a process of its own": "usual_load_imports_no_other",
    "It would run lld-link 50 times": "throwing_works_after_an_unload_and_a_failed_load[control]",
    "The control exports nothing of an archive's members": """
        only_linked_archive_members_have_addresses[control]
        member_pulls_from_an_ordinary_archive[control]
    """,
}


def pytest_configure(config):
    config.option.share_process = True


def pytest_ignore_collect(collection_path):
    chosen = [ROOT / "tests" / name for name in FILES.split()]
    is_near = collection_path.is_relative_to
    return not any(is_near(path) or path.is_relative_to(collection_path) for path in chosen) or None


def pytest_collection_modifyitems(config, items):
    starts = tuple(f"test_{name}" for names in LEFT_OUT.values() for name in names.split())

    def is_left_out(item):
        if item.path.parent.name == "upstream" and item.name.endswith("[control]"):
            return True  # The real package does not come back once orclink has taken its place.
        return item.path.parent.name != "windows" and item.name.startswith(starts)

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]


def pytest_collection_finish():
    gc.freeze()  # It makes the collections below quick.


@pytest.fixture(autouse=True)
def _free_of_earlier_tests():
    gc.collect()
    folder = os.getcwd()
    yield
    os.chdir(folder)
    for name in list_global_func_names():
        if name.startswith(("tests.", "sample.")):
            tvm_ffi.remove_global_func(name)
