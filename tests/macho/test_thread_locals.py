"""Thread-local variables, through the loader's own descriptors."""

import pytest
from kit.macho import asm, c, cxx, output, refusal, run


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_each_thread_starts_from_the_initial_values(flags):
    other = c('__thread int shared = 5; WEAK __thread int weak = 1; __thread char* text = "ab";')
    source = """
        extern __thread int shared;
        extern __thread char* text;
        WEAK __thread int weak = 2;
        static __thread char zeros[70000];
        __thread __attribute__((aligned(256))) char aligned = 9;
        static intptr_t use(void) {
          volatile uintptr_t address = (uintptr_t)&aligned;
          CHECK(address % 256 == 0 && aligned++ == 9);
          CHECK(shared++ == 5 && weak++ == 1 && *text++ == 'a');
          for (int i = 0; i < 70000; ++i) CHECK(zeros[i]++ == 0);
          return 0;
        }
        static void* body(void* unused) { return (void*)use(); }
        int check(void) {
          CHECK(!use() && !on_a_thread(body, 0) && !on_a_thread(body, 0));
          CHECK(shared == 6 && *text == 'b' && zeros[69999] == 1);
          return 0;
        }
    """
    assert run(other, c(source, flags)) == 0


def test_the_descriptor_keeps_every_register():
    integers, vectors = [*range(1, 16), *range(19, 29)], range(32)
    saved = [f"x{n}" for n in range(19, 31)] + [f"d{n}" for n in range(8, 16)]
    lines = [".globl _changed", "_changed:", "sub sp, sp, #160"]
    lines += [f"str {name}, [sp, #{8 * index}]" for index, name in enumerate(saved)]
    lines += [f"mov x{n}, #{-1000 - n}" for n in integers]
    lines += [f"movi v{n}.16b, #{n + 1}" for n in vectors]
    lines += ["adrp x0, _large@TLVPPAGE", "ldr x0, [x0, _large@TLVPPAGEOFF]"]
    lines += ["ldr x16, [x0]", "blr x16", "ldr w0, [x0]"]
    for n in integers:
        lines += [f"cmn x{n}, #{1000 + n}", "cinc w0, w0, ne"]
    for n in vectors:
        lines += [f"uaddlv h{n}, v{n}.16b", f"fmov w1, s{n}", f"cmp w1, #{16 * (n + 1)}"]
        lines += ["cinc w0, w0, ne"]
    lines += [f"ldr {name}, [sp, #{8 * index}]" for index, name in enumerate(saved)]
    lines += ["add sp, sp, #160", "ret"]
    # The first use on a thread allocates, and the allocator may use any register that it likes.
    main = """
        __thread int large[2000] = {100};
        int changed(void);
        static void* body(void* unused) { return (void*)(intptr_t)(changed() + changed()); }
        int check(void) { return (intptr_t)body(0) + (intptr_t)on_a_thread(body, 0); }
    """
    assert run(c(main), asm("\n".join(lines))) == 400


def test_destructors_run_when_their_thread_ends_and_at_exit():
    source = """
        struct Noisy { const char* name; ~Noisy() { puts(name); } };
        thread_local Noisy first{"first"}, second{"second"};
        static Noisy global{"global"};
        int check() {
          on_a_thread([](void*) -> void* { first.name = "thread's first"; return nullptr; }, 0);
          return *second.name == 's';
        }
    """
    assert output(cxx(source)) == ["second", "thread's first", "1", "second", "first", "global"]


def test_a_pthread_keys_destructor_still_sees_the_variables():
    source = """
        int pthread_key_create(unsigned long*, void (*)(void*));
        int pthread_setspecific(unsigned long, void*);
        static __thread int variable = 1;
        static int seen;
        static unsigned long key;
        static void look(void* unused) { seen = variable; }
        static void* body(void* unused) { variable = 7; pthread_setspecific(key, &key); return 0; }
        int check(void) { pthread_key_create(&key, look); on_a_thread(body, 0); return seen; }
    """
    assert run(c(source)) == 7


def test_a_variable_of_the_host():
    source = """
        extern __thread int runner_thread_local;
        static void* body(void* unused) { return (void*)(intptr_t)runner_thread_local++; }
        int check(void) {
          body(0);
          return 100 * (intptr_t)on_a_thread(body, 0) + runner_thread_local;
        }
    """
    assert run(c(source)) == 1112


@pytest.mark.parametrize(("declared", "defined"), [("__thread", ""), ("", "__thread")])
def test_a_declaration_that_disagrees_is_refused(declared, defined):
    user = c(f"extern {declared} int variable; int check(void) {{ return variable; }}")
    assert "thread-local" in refusal(user, c(f"{defined} int variable = 1;"))
