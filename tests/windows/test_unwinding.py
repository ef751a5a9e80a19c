"""Exceptions and stack walks through loaded code."""

import ctypes

import orclink
import pytest
import tvm_ffi
from kit import c, cxx, shared

FAILURE = """
    struct Failure { virtual ~Failure() {} int code; };
    struct Detailed : Failure { Detailed(int n) { code = n; } };
    struct Guard { int& n; ~Guard() { n += 100; } };
"""
THROWS_AND_CATCHES = (
    FAILURE
    + """
    static void fail(int n) { throw Detailed(n); }
    EXPORT(thrower) { return (int64_t)&fail; }
    EXPORT(caught) {
      int n = 0;
      try {
        try {
          Guard guard{n};
          ((void (*)(int))ARG(0))(7);
        } catch (...) { throw; }
      } catch (const Failure& failure) { return n + failure.code; }
      return -1;
    }
"""
)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_exceptions_cross_modules_and_the_host_both_ways(load, level):
    code = cxx(THROWS_AND_CATCHES, level)
    modules = [load(code), load(code), tvm_ffi.load_module(shared([code]))]
    assert {a.caught(b.thrower()) for a in modules for b in modules} == {107}


def test_exception_of_microsofts_own_library_is_caught(load):
    source = """
        #include <exception>
        [[noreturn]] void fail(const char*) asm("?_Xlength_error@std@@YAXPEBD@Z");
        EXPORT(run) {
          try { fail("9"); } catch (const std::exception& e) { return *e.what() - '0'; }
        }
    """
    assert load(cxx(source)).run() == 9


def test_exception_pointers_carry_a_modules_type(load):
    source = """
        struct Pointer { void* words[2]; };
        void current(void*) asm("?__ExceptionPtrCurrentException@@YAXPEAX@Z");
        void copy(void*, const void*, const void*)
            asm("?__ExceptionPtrCopyException@@YAXPEAXPEBX1@Z");
        void rethrow(const void*) asm("?__ExceptionPtrRethrow@@YAXPEBX@Z");
        namespace std { template <class T> void* __GetExceptionInfo(T); }
        EXPORT(run) {
          Pointer pointer = {};
          Detailed made(4);
          if (ARG(0)) copy(&pointer, &made, std::__GetExceptionInfo(made));
          else try { throw Detailed(3); } catch (...) { current(&pointer); }
          try { rethrow(&pointer); } catch (const Failure& failure) { return failure.code; }
          return -1;
        }
    """
    module = load(cxx(FAILURE + source))
    assert (module.run(0), module.run(1)) == (3, 4)


def test_later_link_uses_an_earlier_ones_types():
    library = orclink.Library()
    library.add(cxx(THROWS_AND_CATCHES))
    first = library.module.thrower()
    library.add(
        cxx(THROWS_AND_CATCHES, "-O2 -D__tvm_ffi_thrower=other -D__tvm_ffi_caught=__tvm_ffi_again")
    )
    assert library.module.again(first) == 107


def test_structured_exceptions_are_handled(load):
    source = """
        __attribute__((noinline)) static void poke(volatile int* place) { *place = 1; }
        EXPORT(run) {
          volatile int steps = 0;
          __try {
            __try { poke((int*)ARG(0)); } __finally { steps += 1; }
          } __except (_exception_code() == 0xc0000005) { steps += 10; }
          return steps;
        }
    """
    place = ctypes.c_int()
    assert load(c(source, "-O0")).run(ctypes.addressof(place)) == 1
    import faulthandler

    faulthandler.disable()  # It would report the fault before the module has handled it.
    try:
        assert load(c(source, "-O0")).run(0) == 11
    finally:
        faulthandler.enable(2)


@pytest.mark.orclink_only
def test_longjmp_leaves_frames(load):
    source = """
        int _setjmp(void*) __attribute__((returns_twice));
        void longjmp(void*, int);
        static _Alignas(16) char place[256];
        __attribute__((noinline)) static void leave(int n) { longjmp(place, n); }
        EXPORT(run) { int n = _setjmp(place); if (!n) leave(ARG(0)); return n; }
    """
    assert load(c(source, "-O0 -w")).run(6) == 6


def test_stack_walk_passes_through_to_python(load):
    source = """
        unsigned short RtlCaptureStackBackTrace(unsigned, unsigned, void**, void*);
        int descend(int depth, void** frames) {
          return depth ? descend(depth - 1, frames) : RtlCaptureStackBackTrace(0, 60, frames, 0);
        }
        EXPORT(walk) { return descend(ARG(0), (void**)ARG(1)); }
    """
    frames = (ctypes.c_void_p * 60)()
    count = load(c(source, "-O0")).walk(5, ctypes.addressof(frames))
    assert len(set(frames[1:6])) == 1, "the recursion is missing"
    find_dll = ctypes.WinDLL("kernel32").RtlPcToFileHeader
    find_dll.restype = ctypes.c_void_p
    dlls = {
        find_dll(ctypes.c_void_p(frame), ctypes.byref(ctypes.c_void_p()))
        for frame in frames[:count]
    }
    assert ctypes.pythonapi._handle in dlls


def test_many_small_functions_all_unwind(load):
    source = """
        template <int N> __attribute__((noinline)) int step() { return step<N - 1>() + 1; }
        template <> int step<0>() { throw 8; }
        EXPORT(run) { try { return step<600>(); } catch (int x) { return x; } }
    """
    assert load(cxx(source, "-Os")).run() == 8


def test_error_names_the_loaded_function():
    source = """
        namespace kernels {
        __attribute__((noinline)) int check(int size) {
          TVMFFIErrorSetRaisedFromCStr("ValueError", "too large");
          return -size;
        }
        }
        extern "C" int __tvm_ffi_run() { return kernels::check(1); }
        EXPORT(place) { return (int64_t)&kernels::check; }
    """
    module = orclink.load(cxx(source, "-O0"))
    assert "kernels::check(int)" in str(orclink.symbolize(module.place()))
    with pytest.raises(ValueError, match="too large") as raised:
        module.run()
    assert any("kernels::check" in entry.name for entry in raised.traceback)
