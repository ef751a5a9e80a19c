"""Small modules share the code generator's passes, and must leave nothing in them."""

import pickle

import pytest
from llvm_testkit import clang, run_python

SOURCES = [
    "int f(int a, int b) { return a * 31 + b; }",
    "double f(double x) { return x * 1.25 + 3.5; }",
    "void f(float* a, int n) { for (int i = 0; i < n; ++i) a[i] = a[i] * 2 + i; }",
    "int g(int); int f(int x) { switch (x) { case 0: return g(7); case 1: return g(x) + 1;"
    " case 2: return 9; case 3: return -g(2); case 4: return g(g(4)); } return 0; }",
    "int f(int x) { static void* t[] = {&&a, &&b}; goto *t[x]; a: return f(x + 1); b: return 2; }",
    "static __thread int a; __thread int b = 4; int f() { return ++a + b; }",
    'int puts(const char*); __attribute__((constructor)) static void f() { puts("hello"); }',
    'void g(char*); __attribute__((section("own"))) void f(int n) { char b[n]; g(b); }',
    'int g() { return 1; } static void* r() { return g; } int f() __attribute__((ifunc("r")));',
    "extern int w __attribute__((weak)); int c[9]; int* f() { return &w ? &w : c; }",
    "int f(int* p) { __builtin_assume(*p > 3); return __builtin_expect(*p, 9) / 3; }",
    'int f() { asm volatile("l%=: nop" ::); return 1; }',
    "const int table[] = {1, 2, 3};",
]
FLAGS = [
    "-O0",
    "-O2 -fPIC",
    "-O2 -g",
    "-O2 -march=x86-64-v4 -fno-asynchronous-unwind-tables",
    "-Os -fcf-protection -fstack-protector-all -fcommon",
    "-O1 -fpatchable-function-entry=4 -mretpoline",
    "-O1 -fsplit-stack",
]
STACK_MAP = b"""
declare void @llvm.experimental.stackmap(i64, i32, ...)
define void @f(i64 %x) { call void (i64, i32, ...) @llvm.experimental.stackmap(i64 1, i32 0, i64 %x)
  ret void }
"""


@pytest.mark.x86_64
@pytest.mark.not_on_windows("it forks")
def test_bytes_are_those_of_a_new_process(tmp_path):
    irs = [clang(text, "-S", "-emit-llvm", *flags.split()) for text in SOURCES for flags in FLAGS]
    (tmp_path / "irs").write_bytes(pickle.dumps([*irs, STACK_MAP]))
    script = """
        import pickle, random
        folder = Path(sys.argv[1])
        irs = pickle.loads((folder / "irs").read_bytes())
        fresh = {}
        for ir in irs:
            if (child := os.fork()) == 0:
                (folder / "object").write_bytes(orclink_llvm.compile(ir))
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            fresh[ir] = (folder / "object").read_bytes()
        for ir in random.Random(0).sample(4 * irs, 4 * len(irs)):
            assert orclink_llvm.compile(ir) == fresh[ir], ir.decode()
    """
    run_python(script, tmp_path)
