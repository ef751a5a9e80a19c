"""Whole programs: compilers' ordinary output, and the seeded generator's against ELF."""

import ctypes
import re
from unittest import mock

import pytest
from kit import CLANG, build, programs
from kit.macho import c, run
from kit.tools import IS_MACOS

ORDINARY = """
    double sin(double), cos(double), pow(double, double);
    float sinf(float), cosf(float);
    void *malloc(size_t), *memset(void*, int, size_t), free(void*);
    char* strcpy(char*, const char*);
    volatile double angle = 0.5;
    volatile int count = 1001;
    volatile __int128 large = (__int128)1 << 100;
    static const char* const names[] = {"zero", "one", "two"};
    static NOINLINE int pick(int x) {
      switch (x) {
        case 0: return count;
        case 1: return 2 * count;
        case 2: return angle > 0;
        case 3: return strcmp(names[count % 3], "two");
        case 4: return count / 7;
        default: return -1;
      }
    }
    int check(void) {
      const int n = count;
      const double x = angle;
      char text[64], variable[n];  // These get a stack protector.
      CHECK(!strcmp(strcpy(text, names[n % 3]), strcpy(variable, "two")));
      int* numbers = malloc(n * sizeof(int));
      for (int i = 0; i < n; ++i) numbers[i] = 0x01020304;
      CHECK(numbers[count - 1] == 0x01020304);
      memset(numbers, 0, n * sizeof(int));
      CHECK(numbers[count - 1] == 0);
      free(numbers);
      CHECK((int)(1000 * sin(x)) == 479 && (int)(1000 * cos(x)) == 877);
      CHECK((int)(1000 * sinf(x)) == 479 && (int)(1000 * cosf(x)) == 877);
      CHECK((int)(100 * pow(10, x)) == 316 && large / (large >> 3) == 8);
      int sum = 0;
      for (int i = 0; i < n % 10 + 5; ++i) sum += pick(i);
      return sum;
    }
"""


@pytest.mark.parametrize("flags", ["", "-O2", "-Os -g", "-O3 -ffast-math -fstack-protector-all"])
@pytest.mark.parametrize("compiler", [None, "clang"])
def test_ordinary_c(flags, compiler):
    assert run(c(ORDINARY, flags, compiler)) == 3146


PRELUDE = """
    #include <stdint.h>
    #define constructor(priority) constructor  // Mach-O orders them only within an object.
    #define EXPORT(name) int64_t name(int64_t x)
    #define ARG(index) x
"""
DIGEST = f"""
    {"".join(f"int64_t run{number}(int64_t);" for number in range(programs.OBJECTS))}
    int check(void) {{
      uint64_t digest = 0;
      for (int x = 0; x < {2 * programs.FUNCTIONS}; ++x) {{
        {"".join(f"digest = digest * 31 + run{number}(x);" for number in range(programs.OBJECTS))}
      }}
      return digest % 1000000007;
    }}
"""


def sources_of(seed):
    """The generator's program, less what the two formats' linkers settle differently."""
    with mock.patch.object(programs, "c", lambda source, *_: source):
        sources = programs.random_program(seed)
    # A common symbol beats a weak definition in ELF, and loses to it in Mach-O.
    for name in re.findall(r"\(weak\)\) uint64_t (gen_v\d+) =", "".join(sources)):
        sources = [source.replace(f"\nuint64_t {name};", "") for source in sources]
    return [PRELUDE + source for source in [*sources, DIGEST]]


def result_as_a_shared_library(sources):
    """By this machine's own linker and loader: on Linux, as ELF."""
    objects = [build([CLANG.c, "-fPIC", "-fcommon", "-c", "-xc", "-"], text) for text in sources]
    options = ["-Wl,-undefined,dynamic_lookup"] if IS_MACOS else []
    return ctypes.CDLL(str(build([CLANG.c, "-shared", *options, *objects], suffix=".so"))).check()


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_agree_with_the_system_linker(seed):
    sources = sources_of(seed)
    forwards, backwards = (result_as_a_shared_library(sources[::step]) for step in (1, -1))
    assert forwards != backwards, "the program is blind to link order"
    for level in "-O0", "-O2":
        objects = [c(source, f"{level} -fcommon") for source in sources]
        assert (run(*objects), run(*objects[::-1])) == (forwards, backwards)
