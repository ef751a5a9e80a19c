"""Threads, children and memory figures of the process that runs a test."""

import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MB = 1 << 20


def memory(field="VmRSS"):
    """A figure from /proc/self/status, in bytes."""
    return 1024 * int(Path("/proc/self/status").read_text().split(f"\n{field}:")[1].split()[0])


def mappings():
    return Path("/proc/self/maps").read_text().splitlines()


@contextlib.contextmanager
def limited(which, value):
    import resource  # Not at the top: Windows has none.

    soft, hard = resource.getrlimit(which)
    resource.setrlimit(which, (value, hard))
    try:
        yield
    finally:
        resource.setrlimit(which, (soft, hard))


def together(*jobs):
    """Run each job on a thread of its own; return their results or raise the first error."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def on_new_thread(job):
    return together(job)[0]


def exit_status_of(body):
    """Run `body` in a child that then shuts down in the ordinary way. Needs `fresh_process`."""
    child = os.fork()
    if child == 0:
        body()
        sys.exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def in_forked_child(check):
    """Returns "ok" if `check()` holds in a child within 20 seconds, or else what went wrong."""
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(20)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    verdicts = {0: "ok", 1: "wrong result", 2: "raised", -signal.SIGALRM: "hangs"}
    return verdicts.get(status, f"status {status}")


def permissions_at(address):
    """As /proc/self/maps spells them, such as "r-xp"."""
    # QEMU writes /proc/self/maps itself, and with 64 KB pages it leaves some mappings out.
    for line in mappings() + Path("/proc/thread-self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end:
            return line.split()[1]
    return "unmapped"
