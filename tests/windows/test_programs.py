"""Random multi-object programs compute the same under orclink and in a DLL from lld-link."""

import pytest
from kit.loaders import load_with_orclink, load_with_system_linker
from kit.programs import random_program, results


@pytest.mark.parametrize("level", [0, 2], ids="-O{}".format)
@pytest.mark.parametrize("seed", range(6))
def test_results_agree(seed, level):
    objects = random_program(seed, levels=[level])
    forwards, backwards = (results(load_with_system_linker(objects[::step])) for step in (1, -1))
    assert forwards != backwards, "the program is blind to link order"
    assert results(load_with_orclink(objects)) == forwards
    assert results(load_with_orclink(objects[::-1])) == backwards
