"""The tables behind Microsoft's std::to_chars, std::from_chars and std::format for floating point.
Each is compared with its definition in exact arithmetic, and with Microsoft's own."""

import ctypes
from fractions import Fraction

import numpy as np
import orclink
import pytest
from kit import FFI_LIBRARY, asm, cxx, require_package

# As in the headers, so that the compiler spells the names.
DECLARATIONS = """
    namespace std {
    extern const uint64_t __DOUBLE_POW5_SPLIT[326][2], __DOUBLE_POW5_INV_SPLIT[292][2];
    extern const uint64_t __POW10_SPLIT[1224][3], __POW10_SPLIT_2[3133][3];
    extern const uint32_t _Large_power_data[578];
    template <class> struct _General_precision_tables_2;
    template <> struct _General_precision_tables_2<float> {
      static const uint32_t _Special_X_table[63], _Ordinary_X_table[44];
    };
    template <> struct _General_precision_tables_2<double> {
      static const uint64_t _Special_X_table[195], _Ordinary_X_table[314];
    };
    template <class Real> using General = _General_precision_tables_2<Real>;
    }
"""
MODULUS = 10**9 << 136


def packed(size, numbers):
    return b"".join(number.to_bytes(size, "little") for number in numbers)


def powers_of_five():
    return packed(16, (5**n << 121 >> (5**n).bit_length() for n in range(326)))


def inverse_powers_of_five():
    return packed(16, (2 ** ((5**n).bit_length() + 121) // 5**n + 1 for n in range(292)))


def factors_before_point():
    places = [(e, n) for e in range(0, 1024, 16) for n in range(0, len(str(2**e)) + 16, 9)]
    return packed(24, ((2 ** (e + 120) // 10**n + 1) % MODULUS for e, n in places))


def factors_after_point():
    factors = (10**n << 120 >> e for e in range(0, 1088, 16) for n in range(9, 1200, 9))
    return packed(24, (f % MODULUS for f in factors if f >= 2**66 and f % MODULUS))


def large_powers_of_ten():
    powers = (10**n >> n // 32 * 32 for n in range(10, 390, 10))
    return b"".join(packed((power.bit_length() + 31) // 32 * 4, [power]) for power in powers)


def greatest_below(real, bounds):
    def step(bound):
        value = real(min(bound, Fraction(float(np.finfo(real).max))))
        return value if Fraction(float(value)) < bound else np.nextafter(value, real(0))

    return np.array([step(bound) for bound in bounds]).tobytes()


def ordinary(real, most):
    return greatest_below(real, (Fraction(10) ** (x + 1) for x in range(-5, most + 1)))


def special(real, most):
    cases = [(digits, x) for digits in range(1, most + 1) for x in range(-5, digits)]
    return greatest_below(
        real, ((1 - Fraction(1, 2 * 10**digits)) * Fraction(10) ** (x + 1) for digits, x in cases)
    )


TABLES = {
    "__DOUBLE_POW5_SPLIT": powers_of_five,
    "__DOUBLE_POW5_INV_SPLIT": inverse_powers_of_five,
    "__POW10_SPLIT": factors_before_point,
    "__POW10_SPLIT_2": factors_after_point,
    "_Large_power_data": large_powers_of_ten,
    "General<float>::_Special_X_table": lambda: special(np.float32, 7),
    "General<float>::_Ordinary_X_table": lambda: ordinary(np.float32, 38),
    "General<double>::_Special_X_table": lambda: special(np.float64, 15),
    "General<double>::_Ordinary_X_table": lambda: ordinary(np.float64, 308),
}


def user_of_every_table(name):
    starts = ", ".join(f"(int64_t)std::{table}" for table in TABLES)
    sizes = ", ".join(f"sizeof(std::{table})" for table in TABLES)
    return cxx(f"""{DECLARATIONS}
        EXPORT({name}) {{ const int64_t all[] = {{{starts}}}; return all[ARG(0)]; }}
        EXPORT({name}_size) {{ const int64_t all[] = {{{sizes}}}; return all[ARG(0)]; }}
    """)


@pytest.fixture(scope="module")
def built_by_msvc():
    """Between them, these two DLLs took every table from the real msvcprt.lib."""
    return FFI_LIBRARY.read_bytes() + (require_package("tvm") / "lib/tvm_compiler.dll").read_bytes()


@pytest.mark.parametrize("name", TABLES)
def test_table_agrees_with_its_definition_and_with_microsofts(name, built_by_msvc):
    module, index = orclink.load(user_of_every_table("table")), list(TABLES).index(name)
    content = ctypes.string_at(module.table(index), module.table_size(index))
    assert content == TABLES[name]()
    assert built_by_msvc.find(content) >= 0


def test_objects_and_later_links_share_one_copy():
    library = orclink.Library()
    library.add([user_of_every_table("one"), user_of_every_table("other")])
    library.add(user_of_every_table("later"))
    module = library.module
    for index in range(len(TABLES)):
        assert module.one(index) == module.other(index) == module.later(index)


def test_table_is_reached_from_the_image_base_as_cl_does():
    source = """
        .globl word
        word: lea __ImageBase(%rip), %rax
        mov "?_Large_power_data@std@@3QBIB"@IMGREL(%rax,%rcx,4), %eax; ret
    """
    address = orclink.address(orclink.load(asm(source)), "word")
    word = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_size_t)(address)
    assert word(0) + (word(1) << 32) == 10**10
