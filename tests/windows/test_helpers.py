"""Functions that compilers call and that no DLL exports. Python's arithmetic is the control."""

import cmath
import ctypes
import itertools
import math
import random
import struct

import numpy as np
import orclink
import pytest
from kit import c

TYPES = {
    "__int128": lambda data: int.from_bytes(data, "little", signed=True),
    "unsigned __int128": lambda data: int.from_bytes(data, "little"),
    "double": lambda data: struct.unpack_from("d", data)[0],
    "float": lambda data: struct.unpack_from("f", data)[0],
    "_Float16": lambda data: struct.unpack_from("e", data)[0],
    "_Complex double": lambda data: complex(*struct.unpack("dd", data)),
}


def function(result, operand, expression):
    """`expression` of a and b, as a Python function of their bytes."""
    run = orclink.load(
        c(f"""
        #include <stdio.h>
        EXPORT(run) {{
          {operand} a, b;
          __builtin_memcpy(&a, (void*)ARG(0), sizeof a);
          __builtin_memcpy(&b, (void*)ARG(1), sizeof b);
          {result} answer = {expression};
          __builtin_memcpy((void*)ARG(0), &answer, sizeof answer);
          return 0;
        }}
    """)
    ).run

    def call(a, b=b""):
        left, right = (ctypes.create_string_buffer(value, 16) for value in (a, b))
        run(ctypes.addressof(left), ctypes.addressof(right))
        return TYPES[result](left.raw)

    return call


def wide(number):
    return (number % 2**128).to_bytes(16, "little")


def integers(signed):
    chance = random.Random(1)
    widths = [1, 2, 24, 25, 53, 54, 63, 64, 65, 100, 127, 128 - signed]
    numbers = [chance.getrandbits(bits) | 1 << bits - 1 for bits in widths * 2]
    numbers += [2**100 + 2**47, 2**100 + 2**47 + 1]  # Half way between two doubles, and just past.
    return numbers + [-number for number in numbers if signed]


@pytest.mark.parametrize("kind", ["__int128", "unsigned __int128"])
def test_128_bit_arithmetic(kind):
    numbers = integers(signed=kind == "__int128")
    divide, remainder = function(kind, kind, "a / b"), function(kind, kind, "a % b")
    for a, b in itertools.product(numbers, repeat=2):
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        assert (divide(wide(a), wide(b)), remainder(wide(a), wide(b))) == (
            quotient,
            a - quotient * b,
        )
    to_double, from_double = function("double", kind, "a"), function(kind, "double", "a")
    to_float, from_float = function("float", kind, "a"), function(kind, "float", "a")
    for a in numbers:
        assert to_double(wide(a)) == float(a)
        assert to_float(wide(a)) == pytest.approx(a, rel=2**-24)
        assert from_double(struct.pack("d", a / 3)) == int(a / 3)
        assert from_float(struct.pack("f", a / 3)) == int(np.float32(a / 3))


def test_half_floats():
    narrow, widen = function("_Float16", "double", "a"), function("float", "_Float16", "a")
    narrow_float = function("_Float16", "float", "a")
    for value in 0.1, -3.14159, 1 + 2**-11 + 2**-40, 6e-8, 65504.0:
        half = np.float16(value)
        assert narrow(struct.pack("d", value)) == widen(half.tobytes()) == half
        assert narrow_float(struct.pack("f", value)) == np.float16(np.float32(value))


def test_complex_numbers_and_powers():
    kind = "_Complex double"
    multiply, divide = function(kind, kind, "a * b"), function(kind, kind, "a / b")

    def packed(*numbers):
        return [struct.pack("dd", number.real, number.imag) for number in numbers]

    assert divide(*packed(1 + 2j, 3 - 4j)) == pytest.approx((1 + 2j) / (3 - 4j))
    assert divide(*packed(1e300 + 1e300j, 1e300 + 1e300j)) == pytest.approx(1)
    assert cmath.isinf(multiply(*packed(complex(math.inf, math.nan), 2 + 1j)))
    assert divide(*packed(1 + 1j, complex(math.inf, math.inf))) == 0
    power = function("double", "double", "__builtin_powi(a, b)")
    assert [power(*(struct.pack("d", x) for x in (2, n))) for n in (10, -3)] == [1024, 0.125]


def test_functions_that_microsofts_headers_define_inline():
    source = """
        int snprintf(char*, size_t, const char*, ...), sscanf(const char*, const char*, ...);
        float ldexpf(float, int), hypotf(float, float);
        char* strdup(const char*);
        EXPORT(run) {
          char text[32];
          int number = 0;
          snprintf(text, sizeof text, "%d%.0f", 12, ldexpf(hypotf(3, 4), 2));
          sscanf(strdup(text), "%d", &number);
          return number;
        }
    """
    assert orclink.load(c(source, "-O2 -fno-builtin")).run() == 1220
