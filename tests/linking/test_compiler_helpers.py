"""Helpers that the compiler's driver would have linked in."""

import math
import struct
from pathlib import Path

import pytest
from kit import NEW_CLANG, c, cxx, run


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O0 -D_FILE_OFFSET_BITS=64"])
def test_stat_family_is_found(load, flags, tmp_path, monkeypatch):
    """They link, though glibc before 2.33 has them only in libc_nonshared.a."""
    source = """
        #include <fcntl.h>
        #include <sys/stat.h>
        EXPORT(size_of) { struct stat s; return fstat(ARG(0), &s) ? -1 : s.st_size; }
        EXPORT(root_is_folder) {
          struct stat s, l;
          return !stat("/", &s) && !lstat("/", &l) && S_ISDIR(s.st_mode) && S_ISDIR(l.st_mode);
        }
        EXPORT(makes_fifos) {
          struct stat s;
          return !mknod("one", S_IFIFO | 0600, 0) && !mknodat(AT_FDCWD, "two", S_IFIFO | 0600, 0) &&
                 !fstatat(AT_FDCWD, "two", &s, 0) && S_ISFIFO(s.st_mode);
        }
    """
    module = load(c(source, f"{flags} -fPIC"))
    monkeypatch.chdir(tmp_path)
    with open("data", "wb", buffering=0) as file:
        file.write(bytes(321))
        assert (module.size_of(file.fileno()), module.root_is_folder()) == (321, 1)
    assert module.makes_fifos() and Path("one").is_fifo()


def test_arithmetic_helpers_are_found(load):
    """128-bit division, complex multiplication and libm need no `libraries`."""
    module = load(
        c(
            """
        #include <complex.h>
        #include <math.h>
        EXPORT(divide) { return ((__int128)ARG(0) << 64) / ARG(1) % 1000003; }
        EXPORT(square) {
          double complex z = CMPLX(ARG(0), ARG(1));
          z *= z;
          return 100 * creal(z) + cimag(z);
        }
        EXPORT(power) { return lrintf(powf(ARG(0), ARG(1))); }
    """,
            "-O0 -fPIC",
        )
    )
    assert (module.divide(12345, 77), module.square(4, 3), module.power(3, 4)) == (
        (12345 << 64) // 77 % 1000003,
        724,
        81,
    )


@pytest.mark.x86_64
def test_float16_converts_without_f16c(load):
    """Every half widens and narrows exactly through the runtime's helpers."""
    module = load(
        c(
            """
        typedef union { uint16_t bits; _Float16 half; } Half;
        EXPORT(widen) {
          Half h = {ARG(0)};
          union { float f; uint32_t bits; } u = {h.half};
          return u.bits;
        }
        EXPORT(via_float) {
          Half h = {ARG(0)};
          volatile float f = h.half;
          h.half = f;
          return h.bits;
        }
        EXPORT(via_double) {
          Half h = {ARG(0)};
          volatile double d = h.half;
          h.half = d;
          return h.bits;
        }
    """,
            "-O2 -fPIC -mno-f16c",
        )
    )
    for bits in range(1 << 16):
        (value,) = struct.unpack("<e", bits.to_bytes(2, "little"))
        if not math.isnan(value):
            wide = int.from_bytes(struct.pack("<f", value), "little")
            assert (module.widen(bits), module.via_float(bits), module.via_double(bits)) == (
                wide,
                bits,
                bits,
            ), hex(bits)


@pytest.mark.x86_64
@pytest.mark.orclink_only
def test_bfloat16_converts(load):
    """Casts to bf16 round to even, even if the system's libgcc is too old to have the helpers."""
    narrowing = c(
        """
        typedef union { __bf16 value; uint16_t bits; } Brain;
        EXPORT(from_float) {
          union { uint32_t bits; float f; } u = {ARG(0)};
          return (Brain){u.f}.bits;
        }
        EXPORT(from_double) {
          union { int64_t bits; double d; } u = {ARG(0)};
          return (Brain){u.d}.bits;
        }
    """,
        compiler=NEW_CLANG,
    )
    needed = run(["nm", "-u", narrowing])
    assert "__truncsfbf2" in needed and "__truncdfbf2" in needed
    module = load(narrowing)
    assert [module.from_float(bits) for bits in (0x3F808000, 0x3F818000, 0x3F808001)] == [
        0x3F80,
        0x3F82,
        0x3F81,
    ]
    assert module.from_float(0x7F800001) & 0x7FFF > 0x7F80, "NaN became a number"
    assert module.from_double(0x3FF0100000000001) == 0x3F81, "rounded twice"


@pytest.mark.x86_64
def test_cpu_features_can_be_probed(load):
    """__builtin_cpu_supports sees the real CPU."""
    module = load(
        c("""
        EXPORT(sse2) { return !!__builtin_cpu_supports("sse2"); }
        EXPORT(avx2) { return !!__builtin_cpu_supports("avx2"); }
    """)
    )
    assert (module.sse2(), module.avx2()) == (
        1,
        "avx2" in Path("/proc/cpuinfo").read_text().split(),
    )


@pytest.mark.x86_64
def test_function_versions_dispatch_to_the_best_for_the_cpu(load):
    source = """
        __attribute__((target("default"))) int level() { return 1; }
        __attribute__((target("sse4.2"))) int level() { return 2; }
        __attribute__((target("avx2"))) int level() { return 3; }
        __attribute__((target_clones("default", "avx2"))) int64_t squares(int n) {
          int64_t sum = 0;
          for (int i = 1; i <= n; i++) sum += i * i;
          return sum;
        }
        EXPORT(chosen) { return level(); }
        EXPORT(run) { return squares(ARG(0)); }
    """
    module, flags = load(cxx(source, "-O3 -fPIC")), Path("/proc/cpuinfo").read_text().split()
    assert (module.chosen(), module.run(100)) == (3 if "avx2" in flags else 2, 338350)
