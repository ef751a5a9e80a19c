"""Mach-O images that come and go: unloading, threads, fork and exit.

Each test's own code is Mach-O too, and loads others through the C API.
"""

from kit.macho import c, cxx, driver, output, run

COUNTER = cxx("""
    __thread int count = 10;
    extern "C" int next() { try { throw ++count; } catch (int thrown) { return thrown; } }
""")
# The same addresses as COUNTER's, with other frames at them.
OTHER = cxx(
    """
    thread_local long padding[40] = {1}, count = 20;
    static NOINLINE void fail() { volatile long large[99] = {}; throw large[3] + ++count; }
    extern "C" int next() { try { fail(); } catch (long thrown) { return thrown; } return 0; }
    """,
    "-O2 -fomit-frame-pointer",
)


def test_a_later_image_inherits_no_thread_local_and_no_frame():
    """There are more rounds than macOS has pthread keys."""
    source = """
        int check(void) {
          for (int round = 0; round < 600; ++round) {
            orclink_image* image = open_path(round % 2 ? OTHER : COUNTER, 0);
            CHECK(call(image, "next") == (round % 2 ? 21 : 11));
            orclink_close(image);
          }
          return 0;
        }
    """
    assert run(driver(source, COUNTER=COUNTER, OTHER=OTHER)) == 0


def test_an_image_uses_the_thread_local_of_one_that_it_names():
    user = c("extern __thread int count; int peek(void) { return count; }")
    source = """
        static void* peek(void* user) { return (void*)(intptr_t)call(user, "peek"); }
        int check(void) {
          orclink_image *base = open_path(COUNTER, 0), *user = open_path(USER, base);
          call(base, "next");
          return 100 * call(user, "peek") + (intptr_t)on_a_thread(peek, user);
        }
    """
    assert run(driver(source, COUNTER=COUNTER, USER=user)) == 1110


def test_a_private_extern_is_not_offered_to_another_image():
    base = c("HIDDEN int secret(void) { return 1; } int shown(void) { return 2; }")
    user = c("""
        __attribute__((weak_import)) int secret(void), shown(void);
        int seen(void) { return (secret ? secret() : 0) + (shown ? shown() : 0); }
    """)
    source = 'int check(void) { return call(open_path(USER, open_path(BASE, 0)), "seen"); }'
    assert run(driver(source, BASE=base, USER=user)) == 2


NOISY = cxx("""
    struct Noisy { const char* name; ~Noisy() { puts(name); } };
    static Noisy global{"static"};
    extern "C" int touch() { thread_local Noisy local{"thread-local"}; return 0; }
""")


def test_destructors_run_once_at_unload_or_at_exit():
    source = """
        int check(void) {
          orclink_close(open_path(NOISY, 0));
          puts("closed");
          return !open_path(NOISY, 0);
        }
    """
    assert output(driver(source, NOISY=NOISY)) == ["static", "closed", "0", "static"]


def test_a_pending_thread_local_destructor_retains_its_image():
    source = """
        static void* body(void* image) {
          call(image, "touch");
          orclink_close(image);
          puts("closed");
          return 0;
        }
        int check(void) { return !!on_a_thread(body, open_path(NOISY, 0)); }
    """
    assert output(driver(source, NOISY=NOISY)) == ["closed", "thread-local", "static", "0"]


def test_a_fork_handler_never_outlives_its_code():
    registers = c("""
        int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));
        static volatile int forks;
        static void count(void) { ++forks; }
        __attribute__((constructor)) static void start(void) {
          pthread_atfork(count, count, count);
        }
        int seen(void) { return forks; }
    """)
    source = """
        int check(void) {
          orclink_close(open_path(REGISTERS, 0));
          orclink_image* image = open_path(REGISTERS, 0);
          int status, child = fork();
          if (child == 0) _exit(0);
          CHECK(waitpid(child, &status, 0) == child && status == 0);
          return 100 + call(image, "seen");
        }
    """
    assert run(driver(source, REGISTERS=registers)) == 102


def test_threads_load_throw_and_drop_at_once():
    source = """
        static orclink_image* shared;
        static void* churn(void* unused) {
          for (int round = 0; round < 60; ++round) {
            orclink_image* own = open_path(OTHER, 0);
            if (call(own, "next") != 21 || call(shared, "next") != 11 + round) return own;
            orclink_close(own);
          }
          return 0;
        }
        int check(void) {
          void *threads[4], *failed;
          shared = open_path(COUNTER, 0);
          for (int i = 0; i < 4; ++i) pthread_create(&threads[i], 0, churn, 0);
          for (int i = 0; i < 4; ++i) CHECK(!pthread_join(threads[i], &failed) && !failed);
          return 0;
        }
    """
    assert run(driver(source, COUNTER=COUNTER, OTHER=OTHER)) == 0


def test_a_forked_child_keeps_its_thread_locals_and_can_load():
    source = """
        int check(void) {
          orclink_image* image = open_path(COUNTER, 0);
          call(image, "next");
          int status, child = fork();
          if (child == 0) {
            const int inherited = call(image, "next");
            orclink_close(image);
            _exit(inherited + call(open_path(OTHER, 0), "next"));
          }
          waitpid(child, &status, 0);
          return 100 * (status >> 8) + call(image, "next");
        }
    """
    assert run(driver(source, COUNTER=COUNTER, OTHER=OTHER)) == 3312
