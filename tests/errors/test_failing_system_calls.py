"""Each system call that a load makes fails in turn. The load copes, or raises and keeps nothing."""

import errno
import itertools
import mmap
import os
import traceback

import orclink
import pytest
import tvm_ffi
from kit import GCC, c, run, shared
from kit.checks import footprint, silence
from kit.kinds_of_load import KINDS, objects_and_libraries
from kit.process import in_forked_child, mappings

pytestmark = pytest.mark.fresh_process

# seccomp hands each system call of the loading thread to another thread, which decides its fate.
INJECTOR = """
    #define _GNU_SOURCE
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <malloc.h>
    #include <pthread.h>
    #include <sys/ioctl.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    static _Atomic long listener, seen, first = -1, last = -1, code;

    // These cannot fail, or only release something: not to run them would itself be the leak.
    static int can_fail(int call) {
      return call != SYS_close && call != SYS_munmap && call != SYS_futex &&
             call != SYS_rt_sigprocmask;
    }
    static void* decide(void* unused) {
      while (!listener) usleep(100);
      for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        struct seccomp_notif_resp reply = {call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (first >= 0 && can_fail(call.data.nr) && seen++ >= first && seen - 1 <= last) {
          reply.flags = 0;
          reply.error = call.data.nr == SYS_brk ? 0 : -code;  // brk fails by returning too little.
        }
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
      }
    }
    EXPORT(install) {
      // When the heap grows is luck. test_failing_allocations.py fails every allocation instead.
      mallopt(M_MMAP_THRESHOLD, 1 << 20);
      mallopt(M_TRIM_THRESHOLD, 1 << 30);
      void* volatile spare[16];
      for (int i = 0; i < 16; i++) spare[i] = malloc(1 << 19);
      for (int i = 0; i < 16; i++) free(spare[i]);
      struct sock_filter rule = BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF);
      struct sock_fprog program = {1, &rule};
      pthread_t thread;
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
      pthread_create(&thread, 0, decide, 0);
      return listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    }
    EXPORT(calls_seen) { return seen; }
    // call(first, last, errno, function, arguments...)
    int __tvm_ffi_call(void* self, TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
      last = ARG(1), code = ARG(2), first = ARG(0);
      int status = TVMFFIFunctionCall(args[3].v_obj, args + 4, count - 4, result);
      first = -1;
      return status;
    }
"""
FAILURES = {
    "no memory, once": (errno.ENOMEM, 1),
    "no memory, from then on": (errno.ENOMEM, 1000),
    "denied, once": (errno.EACCES, 1),
}


def held():
    """What a failed load must give back. A library that it has opened stays open."""
    return footprint(), os.listdir("/proc/self/fd")


def carrier_pages():
    ranges = [line.split()[0].split("-") for line in mappings() if "memfd:orclink" in line]
    return sum(int(end, 16) - int(begin, 16) for begin, end in ranges) // mmap.PAGESIZE


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_system_call_may_fail(kind, failure, tmp_path):
    objects, libraries = objects_and_libraries(kind)
    # For the next load: glibc never again searches a folder that it once failed to look at.
    library_paths = [run([GCC.c, f"-print-file-name={name}"]).strip() for name in libraries]
    injector = tvm_ffi.load_module(shared([c(INJECTOR)]))
    load, (code, count) = tvm_ffi.get_global_func("orclink.Load"), FAILURES[failure]
    outcome = tmp_path / "outcome"

    def load_with_failure_at(call):
        if injector.install() < 0:
            return outcome.write_text("unsupported")
        before = held()
        try:
            with silence():
                module = injector.call(
                    call, call + count - 1, code, load, objects, libraries, "", False
                )
        except orclink.LinkError:
            assert held() == before
            # One empty region may stay for the next load. Tidying up takes system calls too.
            assert carrier_pages() <= 1 or count > 1
            outcome.write_text("refused")
        else:
            assert module.run() == 42
            outcome.write_text("coped" if injector.calls_seen() > call else "finished")
        return orclink.load(objects, libraries=library_paths).run() == 42

    def in_child(call):
        try:
            return load_with_failure_at(call)
        except BaseException:
            traceback.print_exc()
            raise

    outcomes = []
    for call in itertools.count():
        assert (call, in_forked_child(lambda call=call: in_child(call))) == (call, "ok")
        outcomes.append(outcome.read_text())
        if outcomes[-1] == "unsupported":
            pytest.skip("no seccomp notifications")
        if outcomes[-1] == "finished":
            break
    assert outcomes.count("refused") >= 6, outcomes
