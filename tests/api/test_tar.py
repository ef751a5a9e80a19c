"""The tar files that TVM's `export_library` writes."""

import importlib
import io
import os
import tarfile

import orclink
import pytest
from kit import c, placed
from kit.checks import ANSWER, refused

pytestmark = pytest.mark.fresh_process


def tar_of(members, compression="gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def two_members():
    return {
        "lib0.o": c("int part(void); EXPORT(run) { return part() + 1; }").read_bytes(),
        "lib1.o": c("int part(void) { return 6; }").read_bytes(),
    }


@pytest.mark.parametrize("compression", ["", "gz"], ids=["plain", "gzip"])
def test_members_link_as_one_module(compression, tmp_path):
    image = tar_of(two_members(), compression)
    for item in image, placed(image, tmp_path / "model.tar"), placed(image, tmp_path / "model.o"):
        assert orclink.load(item).run() == 7


def test_tar_loads_after_the_package_is_reloaded():
    image, error_class = tar_of(two_members()), orclink.LinkError
    assert orclink.load(image).run() == 7
    importlib.reload(orclink)
    assert orclink.load(image).run() == 7
    assert orclink.LinkError is error_class


def test_tar_mixes_with_objects_and_adds_to_a_library():
    members = two_members()
    provider = members.pop("lib1.o")
    assert orclink.load([tar_of(members), provider]).run() == 7
    library = orclink.Library()
    library.add([provider, tar_of(members)])
    assert library.module.run() == 7


def test_nothing_is_written_to_disk(tmp_path):
    image = tar_of({"../escaped.o": c(ANSWER).read_bytes()})
    path = placed(image, tmp_path / "inner" / "model.tar")
    os.chdir(path.parent)
    assert orclink.load(path).answer() == 42
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


@pytest.mark.parametrize("name", ["lib1.c", "devc.cc"])
def test_c_source_is_refused_with_that_reason(name, tmp_path):
    image = tar_of({"lib0.o": c(ANSWER).read_bytes(), name: b"int part(void) { return 6; }\n"})
    refused(placed(image, tmp_path / "model.tar"), "model.tar", name, "source")


def test_damaged_member_is_named(tmp_path):
    image = tar_of({**two_members(), "lib2.o": c(ANSWER).read_bytes()[:200]})
    refused(placed(image, tmp_path / "model.tar"), "model.tar", "lib2.o")


def test_wrong_checksum_is_refused(tmp_path):
    image = bytearray(tar_of(two_members()))
    image[-6] ^= 1  # A gzip file ends with four bytes of CRC and four of length.
    refused(placed(image, tmp_path / "model.tar"), "model.tar")


def test_plain_tar_cut_between_members_is_refused(tmp_path):
    first = c(ANSWER).read_bytes()
    image = tar_of({"first.o": first, **two_members()}, "")
    second_header = 512 + -(-len(first) // 512) * 512
    for size in second_header, second_header + 100, second_header + 600:
        refused(placed(image[:size], tmp_path / "model.tar"), "model.tar")
