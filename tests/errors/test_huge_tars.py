"""A tar that is huge, or whose headers never end, gets a `LinkError` at little cost."""

import gzip
import io
import os
import resource
import tarfile

import orclink
import pytest
from kit import c, placed, run
from kit.checks import ANSWER, refused
from kit.process import MB, limited, memory

pytestmark = pytest.mark.fresh_process(timeout=60)

GB = 1 << 30
END = bytes(1024)


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def entry(name, content, kind=tarfile.REGTYPE):
    return header(name, len(content), kind) + content + bytes(-len(content) % 512)


def pax(records, kind=tarfile.XHDTYPE):
    """Each record's length is spelled with five digits."""
    lines = [f" {key}={value}\n" for key, value in records.items()]
    return entry("pax", "".join(f"{len(line) + 5:05}{line}" for line in lines).encode(), kind)


def kernel():
    return entry("kernel.o", c(ANSWER).read_bytes())


def gzipped_zeros(megabytes):
    """A gzip file may be many gzip files in a row."""
    return gzip.compress(bytes(MB)) * megabytes


def sparse(size, regions):
    """A member of `size` bytes with the map `regions`, in GNU tar's format 0.1."""
    return pax({"GNU.sparse.map": regions, "GNU.sparse.size": size})


def old_sparse_header():
    """It says that more of its map of holes follows."""
    block = bytearray(header("kernel.o", 0, tarfile.GNUTYPE_SPARSE))
    block[482], block[148:156] = 1, b" " * 8
    block[148:155] = b"%06o\0" % sum(block)
    return bytes(block)


def nested(wrap, times):
    image = kernel() + END
    for _ in range(times):
        image = wrap(image)
    return image


EXTENDED_HEADERS = {
    "long name": tarfile.GNUTYPE_LONGNAME,
    "long link": tarfile.GNUTYPE_LONGLINK,
    "pax": tarfile.XHDTYPE,
    "global pax": tarfile.XGLTYPE,
}
TARS = {
    "sparse member of 15 GiB": lambda: sparse(15 * GB, "0,512") + kernel() + END,
    "sparse members of 15 GiB in all": lambda: (sparse(150 * MB, "0,512") + kernel()) * 100 + END,
    "endless map of holes": lambda: old_sparse_header() + (bytes(504) + b"\1" * 8) * 20_000,
    "truncated map of holes": old_sparse_header,
    "endless pax map of holes": lambda: (
        pax({"GNU.sparse.major": 1, "GNU.sparse.minor": 0})
        + entry("kernel.o", b"999999999\n" + b"1\n" * (5 * MB))
    ),
    "negative size": lambda: kernel() + header("back.o", -512) + END,
    "size beyond 64 bits": lambda: pax({"size": 10**30}) + kernel() + END,
    "global records that pile up": lambda: b"".join(
        pax({f"key{n}.{i}": 1 for i in range(30)}, tarfile.XGLTYPE) + header("empty.o", 0)
        for n in range(2000)
    ),
    "gzip in gzip": lambda: nested(gzip.compress, 1500),
    "tar in tar": lambda: nested(lambda image: entry("inner.tar", image) + END, 1100),
}


def refused_cheaply(image, tmp_path, *facts):
    path, before = placed(image, tmp_path / "model.tar"), memory("VmHWM")
    with limited(resource.RLIMIT_AS, memory("VmSize") + GB):  # So that a failure harms no one else.
        message = refused(path, "model.tar", *facts)
    assert memory("VmHWM") - before < 64 * MB
    assert "not enough memory" not in message


@pytest.mark.parametrize("kind", EXTENDED_HEADERS)
def test_long_chain_of_extended_headers(kind, tmp_path):
    chain = entry("more", b"", EXTENDED_HEADERS[kind]) * 5000 + kernel() + END
    for image in chain, gzip.compress(kernel() + chain):
        refused_cheaply(image, tmp_path, "limit", "headers")


@pytest.mark.parametrize("kind", EXTENDED_HEADERS)
def test_huge_extended_header(kind, tmp_path):
    for size in 500 * MB, 1 << 60, -512:
        start = gzip.compress(header("more", size, EXTENDED_HEADERS[kind]))
        refused_cheaply(start + gzipped_zeros(500), tmp_path, "limit", "headers")


@pytest.mark.parametrize("what", TARS)
def test_refused_cheaply(what, tmp_path):
    refused_cheaply(TARS[what](), tmp_path)


def test_compressed_member_too_large_for_memory_is_not_unpacked(tmp_path):
    """Only its header is there, so a reader that went on would call it truncated."""
    path = placed(gzip.compress(header("kernel.o", 8 * GB)), tmp_path / "model.tar")
    with limited(resource.RLIMIT_AS, memory("VmSize") + GB):
        refused(path, "model.tar", "not enough memory")


@pytest.mark.parametrize(
    ("limit", "field"), [(resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")]
)
def test_tar_that_does_not_fit_under_a_memory_limit(limit, field, tmp_path):
    """At every limit up to the one that suffices, whichever copy is the one too many."""
    code, size = c(ANSWER).read_bytes(), 16 * MB
    start = gzip.compress(header("kernel.o", size) + code.ljust(MB, b"\0"))
    path = placed(start + gzipped_zeros(16), tmp_path / "model.tar")
    held = orclink.load(code)
    outcomes = []
    for spare in [*range(8, 72, 4), 200]:
        with limited(limit, memory(field) + spare * MB):
            try:
                outcomes.append(orclink.load(path).answer())
            except orclink.LinkError as error:
                assert "model.tar" in str(error)
                outcomes.append("refused")
    assert (outcomes[0], outcomes[-1], held.answer()) == ("refused", 42, 42)


@pytest.mark.parametrize("layout", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_longest_file_names_still_load(layout):
    buffer, code = io.BytesIO(), c("static int unused;").read_bytes()
    with tarfile.open(fileobj=buffer, mode="w", format=layout, pax_headers={"by": "git"}) as tar:
        for number in range(20):
            member = tarfile.TarInfo("folder/" * 580 + f"{number}.o")
            member.size = len(code)
            tar.addfile(member, io.BytesIO(code))
    assert orclink.load([buffer.getvalue(), c(ANSWER)]).answer() == 42


@pytest.mark.parametrize("layout", ["gnu", "posix"])
def test_ordinary_sparse_member_still_loads(layout, tmp_path):
    os.truncate(placed(c(ANSWER), tmp_path / "kernel.o"), 4 * MB)
    run(["tar", "--sparse", f"--format={layout}", "-cf", "model.tar", "kernel.o"], cwd=tmp_path)
    assert (tmp_path / "model.tar").stat().st_size < MB
    assert orclink.load(tmp_path / "model.tar").answer() == 42
