"""A thread that is cancelled inside the loader ends, and leaves no lock held and nothing behind."""

import orclink
import pytest
import tvm_ffi
from kit import c, shared
from kit.checks import ANSWER, footprint
from kit.kinds_of_load import KINDS, objects_and_libraries
from kit.loaders import loadable
from kit.probes import NOTE, Notes
from kit.process import on_new_thread

pytestmark = pytest.mark.fresh_process(timeout=60)

# Each takes a function and its arguments, calls it on a new thread and drops its result there.
# It returns whether that thread ended by being cancelled.
CANCELLER = """
    #include <pthread.h>
    #include <unistd.h>
    struct Job { TVMFFIAny* args; int count, repeats; };
    static void* work(void* raw) {
      struct Job* job = raw;
      if (!job->repeats) pthread_cancel(pthread_self());
      for (;;) {
        TVMFFIAny result = {0};
        TVMFFIFunctionCall(job->args[0].v_obj, job->args + 1, job->count - 1, &result);
        if (result.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(result.v_obj);
        pthread_testcancel();
      }
    }
    static int run(struct Job job, long microseconds, TVMFFIAny* result) {
      pthread_t thread;
      void* status;
      pthread_create(&thread, 0, work, &job);
      if (job.repeats) usleep(microseconds), pthread_cancel(thread);
      pthread_join(thread, &status);
      *result = (TVMFFIAny){.type_index = kTVMFFIBool, .v_int64 = status == PTHREAD_CANCELED};
      return 0;
    }
    // The request is pending from the start, so the first cancellation point would act on it.
    int __tvm_ffi_pending(void* self, TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
      return run((struct Job){args, count, 0}, 0, result);
    }
    // The first argument is a delay, during which the call is made over and over.
    int __tvm_ffi_after(void* self, TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
      return run((struct Job){args + 1, count - 1, 1}, ARG(0), result);
    }
"""
SLEEPS = (
    NOTE
    + """
    #include <unistd.h>
    __attribute__((%s)) static void sleeps(void) { usleep(1); note("slept"); }
"""
)


def canceller():
    return tvm_ffi.load_module(shared([c(CANCELLER)]))


def function(name):
    return tvm_ffi.get_global_func(f"orclink.{name}")


def assert_loader_still_works():
    objects, libraries = objects_and_libraries("constructors and destructors")
    assert on_new_thread(lambda: orclink.load(objects, keep_module_alive=False).run()) == 42
    assert orclink.load(objects, libraries=libraries, keep_module_alive=False).run() == 42


def test_cancellation_at_any_moment_of_a_load(load):
    file, host = str(loadable(load, c(ANSWER))), canceller()
    load_file = tvm_ffi.get_global_func("ffi.ModuleLoadFromFile")
    assert all(host.after(microseconds, load_file, file) for microseconds in range(0, 2000, 8))
    assert load(c(ANSWER)).answer() == 42


@pytest.mark.parametrize("kind", KINDS)
def test_pending_cancellation_in_a_load_and_its_drop(kind):
    objects, libraries = objects_and_libraries(kind)
    host, before = canceller(), footprint()
    for _ in range(3):  # The later ones have a dropped module's carrier to close.
        assert host.pending(function("Load"), objects, libraries, "", False)
    assert footprint() == before
    assert_loader_still_works()


@pytest.mark.parametrize("call", ["failing load", "missing file", "inspection"])
def test_pending_cancellation_in(call):
    broken, host = str(c("int absent(void); void* used = absent;")), canceller()
    arguments = {
        "failing load": (function("Load"), [broken], [], "", False),
        "missing file": (function("Load"), ["absent.o"], [], "", False),
        "inspection": (function("Inspect"), [str(c(ANSWER))], ["libz.so.1"]),
    }
    before = footprint()
    assert host.pending(*arguments[call])
    assert footprint() == before
    assert_loader_still_works()


@pytest.mark.parametrize("by", ["link", "lookup"])
def test_pending_cancellation_leaves_a_library_whole(by):
    library, host = orclink.Library(keep_module_alive=False), canceller()
    objects, _ = objects_and_libraries("thread-locals")
    assert host.pending(function("LibraryAdd"), library.module, objects)
    if by == "link":
        assert host.pending(function("LibraryLink"), library.module)
    else:
        lookup = tvm_ffi.get_global_func("ffi.ModuleGetFunction")
        assert host.pending(lookup, library.module, "run", False)
    library.add(c(ANSWER))
    assert on_new_thread(lambda: (library.module.run(), library.module.answer())) == (42, 42)


@pytest.mark.parametrize("where", ["constructor", "destructor"])
def test_cancellation_waits_for_the_end_of_a(where, tmp_path):
    """Half of either would leave the module in a state that nobody could mend."""
    notes, host, before = Notes(tmp_path), canceller(), footprint()
    assert host.pending(function("Load"), [str(c(SLEEPS % where))], [], "", False)
    assert (notes.take(), footprint()) == ("slept", before)
    assert_loader_still_works()


def test_load_leaves_cancellation_as_it_found_it(load):
    source = """
        #include <pthread.h>
        EXPORT(swap) { int old; pthread_setcancelstate(ARG(0), &old); return old; }
    """
    state = tvm_ffi.load_module(shared([c(source)]))
    for disabled in 1, 0:
        state.swap(disabled)
        assert load(c(ANSWER), keep=False).answer() == 42
        with pytest.raises(RuntimeError, match="absent"):
            load(c("int absent(void); void* used = absent;"))
        assert state.swap(0) == disabled
