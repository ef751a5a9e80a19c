"""A PATH with no compiler, so that a load which takes TVM's own route fails."""

import pytest
from kit import require


@pytest.fixture(scope="session")
def no_compiler(tmp_path_factory):
    """The variables to set. TVM writes a tar with the system's tar and gzip, so those remain."""
    folder = tmp_path_factory.mktemp("path")
    for program in "tar", "gzip":
        (folder / program).symlink_to(require(program))
    return {"PATH": str(folder), "CC": "", "CXX": ""}
