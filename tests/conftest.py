"""The `load` fixture: one test body, run against orclink and against the system linker."""

from kit import loaders


def pytest_generate_tests(metafunc):
    if "load" in metafunc.fixturenames:
        chosen = {"orclink": loaders.load_with_orclink}
        if not metafunc.definition.get_closest_marker("orclink_only"):
            chosen["control"] = loaders.load_with_system_linker
        metafunc.parametrize("load", chosen.values(), ids=list(chosen))
