"""Input that cannot be linked gets an error that names the file and the cause."""

import io
import random
import struct
import tarfile

import orclink
import pytest
from kit import SAMPLES, asm, build, c, cxx, placed, shared
from kit.checks import ANSWER, footprint, refused
from kit.coff import CLANG, directives


def test_undefined_names_are_demangled_with_their_users_and_a_hint(tmp_path):
    user = cxx("namespace ops { int scale(float); } int use(int x) { return ops::scale(x); }")
    other = cxx("namespace ops { int scale(double) { return 1; } }")
    objects = [placed(user, tmp_path / "user.obj"), placed(other, tmp_path / "other.obj")]
    refused(
        objects, "ops::scale(float)", "use(int) in user.obj", "other.obj defines ops::scale(double)"
    )


def test_tar_is_not_taken_for_the_dll_that_its_first_name_spells():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        tar.add(c(ANSWER), "MZ.obj")
    assert buffer.getvalue().startswith(b"MZ")
    assert orclink.load(buffer.getvalue()).answer() == 42


def test_missing_extern_c_is_suspected():
    user = cxx("int helper(int); EXPORT(run) { return helper(1); }")
    refused([user, c("int helper(int x) { return x; }")], "helper(int)", 'extern "C"')


def test_missing_import_is_named_as_in_the_source():
    user = c("__declspec(dllimport) int absent(void); EXPORT(run) { return absent(); }")
    assert "__imp_" not in refused(user, "absent", "__tvm_ffi_run")


def test_duplicates_are_demangled():
    code = cxx("namespace ops { int limit = 3; }").read_bytes()
    refused([code, code], "duplicate", "ops::limit")


@pytest.mark.parametrize(
    ("target", "facts"),
    [
        ("x86_64-linux-gnu", ["ELF", "Linux", "Windows"]),
        ("arm64-apple-macos", ["Mach-O", "macOS"]),
        ("aarch64-pc-windows-msvc", ["AArch64", "x86-64"]),
        ("i686-pc-windows-msvc", ["i386"]),
        ("x86_64-pc-windows-gnu", ["MinGW"]),
    ],
)
def test_object_for_another_system_says_what_it_is(tmp_path, target, facts):
    source = "__attribute__((constructor)) void start(void) {}"
    code = build([CLANG[0], f"--target={target}", "-c", "-xc", "-"], source)
    refused(placed(code, tmp_path / "kernel.obj"), "kernel.obj", *facts)


def test_other_files_say_what_they_are(tmp_path):
    refused(shared([c(ANSWER)]), "DLL", "libraries=")
    refused(c(ANSWER, "-O2 -flto"), "bitcode")
    refused(struct.pack("<HHHH", 0, 0xFFFF, 1, 0x8664) + bytes(99), "/GL")
    refused(tmp_path, "directory")
    refused(b"", "empty")


def test_writable_code_is_refused():
    refused(asm('.section patch,"wx"\nret'), "patch", "writable and executable")


def test_programs_own_access_to_a_thread_local_is_refused():
    code = c("__thread int depth; EXPORT(run) { return ++depth; }", "-O2 -ftls-model=local-exec")
    refused(code, "depth", "/GA", "local-exec")


def test_variable_out_of_reach_needs_dllimport():
    source, far = "extern char mark; EXPORT(where) { return (int64_t)&mark; }", {"mark": 1 << 62}
    refused(c(source), "mark", "out of range", "dllimport", symbols=far)
    assert orclink.load(c("__declspec(dllimport) " + source), symbols=far).where() == 1 << 62


def test_damaged_directive_is_refused():
    refused(directives("/alternatename:lonely"), "damaged", "alternatename")


def test_every_truncation_is_refused():
    image, before = c(ANSWER).read_bytes(), footprint()
    for size in range(1, len(image), 23):
        with pytest.raises(orclink.LinkError):
            orclink.load(image[:size])
    assert footprint() == before


def test_damaged_bytes_never_crash():
    image, chance = (SAMPLES / "tvm_callback.obj").read_bytes(), random.Random(1)
    refusals = 0
    for _ in range(60):
        damaged = bytearray(image)
        for _ in range(3):
            damaged[chance.randrange(700)] = chance.getrandbits(8)
        try:
            orclink.load(damaged, keep_module_alive=False)
        except orclink.LinkError:
            refusals += 1
    assert 10 < refusals < 60
