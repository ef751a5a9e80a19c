"""<orclink/orclink.h>: what it offers beyond examples/cpp_host, and that old programs still run."""

from pathlib import Path

import pytest
from kit import archive, c, host_program, run, shared

HERE = Path(__file__).parent


@pytest.mark.parametrize("header", ["released", "current"])
def test_program_written_for_the_released_header_runs_when_compiled_with(header):
    folder = HERE / "released"
    host = host_program(folder / "host.cc", headers=folder if header == "released" else None)
    first = c("""
        int base(void);
        int answer(void) { return base() + 1; }
        EXPORT(where) { return (int64_t)answer; }
    """)
    library = shared([c("int base(void) { return 40; }")])
    later = c("int answer(void); EXPORT(later) { return answer() + 1; }")
    printed = run([host, first, library, later])
    assert printed == "named answer 1\n42\n2 live\n0 live after 3 loads\nLinkError\n"


ANSWER = "__thread int per_thread; int answer(void) { return 42; } EXPORT(get) { return 42; }"
USER = "int answer(void); EXPORT(run) { return answer(); }"
STEPS = {
    "address": "42\nKeyError\nValueError\n",
    "symbols": "7 7\n",
    "modules": "42 42\n2 live\n0 live\n",
    "whole_archives": "42 42 42\n",
    "describe": "runtime 1 get 3\nruntime\nkernel\n",
}


@pytest.mark.parametrize("step", STEPS)
def test_link_options_and_queries(step, tmp_path):
    library = archive(tmp_path / "lib.a", [c(ANSWER)])
    host = host_program(HERE / "link_options_host.cc")
    assert run([host, step, c(ANSWER), c(USER), library]) == STEPS[step]
