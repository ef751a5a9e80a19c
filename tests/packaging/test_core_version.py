"""The check on apache-tvm-ffi's version."""

import importlib
import itertools

import pytest
import tvm_ffi
from kit import ROOT
from kit.process import mappings
from packaging.requirements import Requirement


def test_the_check_agrees_with_pip():
    from orclink import _REQUIRED_CORE, _is_supported_core

    assert f'dependencies = ["{_REQUIRED_CORE}"]' in (ROOT / "pyproject.toml").read_text()
    allowed = Requirement(_REQUIRED_CORE).specifier
    releases = ["0.0.0", "0.1", "0.1.2", "0.1.14", "0.1.15", "0.1.16", "0.1.100", "0.2.0", "1.1.16"]
    suffixes = ["", "rc1", ".dev3", ".dev3+g1a.d2", "+cu.13", ".post0", ".post1", ".post12"]
    for version in map("".join, itertools.product(releases, suffixes)):
        expected = allowed.contains(version, prereleases=True)
        assert _is_supported_core(version) == expected, version


@pytest.mark.fresh_process
@pytest.mark.parametrize("version", ["0.1.12", "0.2.0"])
def test_an_unsupported_core_is_refused_before_the_library_is_opened(version):
    tvm_ffi.__version__ = version
    with pytest.raises(ImportError, match=rf"needs apache-tvm-ffi>=0.1.15.post1,<0.2.* {version} "):
        importlib.import_module("orclink")
    assert not any("liborclink" in line for line in mappings())
