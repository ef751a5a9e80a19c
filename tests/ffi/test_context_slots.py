"""Pointers that the loader writes into a module before its code runs."""

import ctypes

import orclink
import pytest
from kit import FFI_LIBRARY, c
from kit.probes import context_of

pytestmark = pytest.mark.fresh_process

FFI = ctypes.CDLL(str(FFI_LIBRARY))


def slot(name, export="slot"):
    return c(f"__attribute__((weak)) void* {name}; EXPORT({export}) {{ return (int64_t){name}; }}")


def register(name, address):
    assert FFI.TVMFFIEnvModRegisterContextSymbol(name.encode(), ctypes.c_void_p(address)) == 0


# __TVMFFIErrorSetRaisedFromCStr holds a wrapper: debugging/test_tracebacks.py calls through it.
@pytest.mark.parametrize("name", ["FunctionCall", "HandleInitOnce", "EnvModLookupFromImports"])
def test_ffi_slots_are_filled_without_tvms_runtime(name):
    wanted = ctypes.cast(FFI[f"TVMFFI{name}"], ctypes.c_void_p).value
    assert orclink.load(slot(f"__TVMFFI{name}")).slot() == wanted


def test_unknown_slot_is_left_alone():
    assert orclink.load(slot("__some_other_slot")).slot() == 0


def test_latest_registration_wins(load):
    register("__twice_registered", 0x1000)
    register("__twice_registered", 0x2000)
    assert load(slot("__twice_registered")).slot() == 0x2000


def test_slots_of_later_objects_are_filled():
    library = orclink.Library()
    library.add(c("EXPORT(first) { return 1; }"))
    assert library.module.first() == 1
    register("__late_slot", 0x1234)
    library.add([slot("__late_slot"), slot("__tvm_ffi__library_ctx", "context")])
    assert (library.module.slot(), library.module.context()) == (
        0x1234,
        context_of(library.module),
    )


def test_slots_are_filled_once_per_add_not_per_lookup():
    library = orclink.Library()
    library.add(
        c("""
        void* __tvm_ffi__library_ctx;
        EXPORT(take) {
          void* old = __tvm_ffi__library_ctx;
          __tvm_ffi__library_ctx = 0;
          return !!old;
        }
    """)
    )
    assert [library.module.get_function("take")() for _ in range(2)] == [1, 0]


BACKEND_CALLS = {
    "ParallelLaunch": ("int", "void*, void*, int", "0, 0, 77", "== 0"),
    "ParallelBarrier": ("int", "int, void*", "77, 0", "== 0"),
    "AllocWorkspace": ("void*", "int, int, uint64_t, int, int", "1, 0, 64, 2, 77", "!= 0"),
    "FreeWorkspace": ("int", "int, int, void*", "1, 77, 0", "== 0"),
}


@pytest.mark.parametrize("name", BACKEND_CALLS)
def test_backend_stub_raises_until_it_can_forward(name):
    result, parameters, arguments, success = BACKEND_CALLS[name]
    module = orclink.load(
        c(f"""
        __attribute__((weak)) {result} (*__TVMBackend{name})({parameters});
        int __tvm_ffi_run(void) {{ return __TVMBackend{name}({arguments}) {success} ? 0 : -1; }}
    """)
    )
    with pytest.raises(RuntimeError, match=rf"(?s)(?=.*TVMBackend{name}).*import"):
        module.run()
    received, wanted = [], tuple(map(int, arguments.split(",")))

    @ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int] * len(wanted))
    def provider(*values):
        received.append(values)
        return int(name == "AllocWorkspace")

    register(f"__TVMBackend{name}", ctypes.cast(provider, ctypes.c_void_p).value)
    module.run()
    assert received == [wanted]


def test_slot_that_is_not_writable_does_not_crash_the_load():
    for source in "void* const __tvm_ffi__library_ctx = 0;", "void __tvm_ffi__library_ctx(void) {}":
        assert orclink.load(c(source + "EXPORT(run) { return 1; }")).run() == 1
