"""The process's allocator wins over a module's, which would be handed the runtimes' blocks."""

import pytest
from kit import CLANG, GCC, archive, c, cxx

pytestmark = pytest.mark.fresh_process

FLAGS = "-O2 -fPIC -fno-builtin -D_GNU_SOURCE"
OWN_MALLOC = """
    #include <stddef.h>
    int own_calls;
    static _Alignas(4096) char pool[1 << 16];
    static void* take(void) { return pool + 4096 * (own_calls++ % 16); }
    void* malloc(size_t size) { return take(); }
    void* calloc(size_t count, size_t size) { return take(); }
    void* realloc(void* old, size_t size) { return take(); }
    void* reallocarray(void* old, size_t count, size_t size) { return take(); }
    void* aligned_alloc(size_t alignment, size_t size) { return take(); }
    void* memalign(size_t alignment, size_t size) { return take(); }
    void* valloc(size_t size) { return take(); }
    void* pvalloc(size_t size) { return take(); }
    int posix_memalign(void** out, size_t alignment, size_t size) { *out = take(); return 0; }
    size_t malloc_usable_size(void* block) { return !take(); }
    void free(void* block) { take(); }
"""
USES_MALLOC = """
    #include <malloc.h>
    #include <stdlib.h>
    #include <string.h>
    extern int own_calls;
    void (*release)(void*) = free;
    EXPORT(run) {
      void* blocks[] = {strdup("from libc"), malloc(9), calloc(3, 3), realloc(strdup("x"), 9),
                        reallocarray(0, 3, 3), aligned_alloc(64, 64), memalign(64, 9), valloc(9),
                        pvalloc(9), 0};
      int sound = !posix_memalign(&blocks[9], 64, 9);
      for (int i = 0; i < 10; i++) {
        sound += malloc_usable_size(blocks[i]) >= 9;
        i % 2 ? free(blocks[i]) : release(blocks[i]);
      }
      return 100 * own_calls + sound;
    }
"""
OWN_NEW = """
    #include <cstdlib>
    #include <new>
    using std::size_t, std::align_val_t, std::nothrow_t;
    int own_calls;
    static void* Take(size_t size) { return ++own_calls, (char*)aligned_alloc(64, size + 64) + 64; }
    static void Give(void* block) { ++own_calls, free((char*)block - 64); }
    #define OPERATORS(NEW, DELETE) \\
      void* operator NEW(size_t n) { return Take(n); } \\
      void* operator NEW(size_t n, align_val_t) { return Take(n); } \\
      void* operator NEW(size_t n, const nothrow_t&) noexcept { return Take(n); } \\
      void* operator NEW(size_t n, align_val_t, const nothrow_t&) noexcept { return Take(n); } \\
      void operator DELETE(void* p) noexcept { Give(p); } \\
      void operator DELETE(void* p, size_t) noexcept { Give(p); } \\
      void operator DELETE(void* p, align_val_t) noexcept { Give(p); } \\
      void operator DELETE(void* p, size_t, align_val_t) noexcept { Give(p); } \\
      void operator DELETE(void* p, const nothrow_t&) noexcept { Give(p); } \\
      void operator DELETE(void* p, align_val_t, const nothrow_t&) noexcept { Give(p); }
    OPERATORS(new, delete)
    OPERATORS(new[], delete[])
"""
USES_NEW = """
    #include <new>
    #include <sstream>
    extern int own_calls;
    #define EACH_FORM(NEW, DELETE) \\
      operator DELETE(operator NEW(64)); \\
      operator DELETE(operator NEW(64), 64); \\
      operator DELETE(operator NEW(64, std::nothrow), std::nothrow); \\
      operator DELETE(operator NEW(64, wide), wide); \\
      operator DELETE(operator NEW(64, wide), 64, wide); \\
      operator DELETE(operator NEW(64, wide, std::nothrow), wide, std::nothrow);
    EXPORT(run) {
      const std::align_val_t wide{64};
      EACH_FORM(new, delete)
      EACH_FORM(new[], delete[])
      std::ostringstream text;  // The runtime allocates what inlined code frees.
      for (int i = 0; i < 10; ++i) text << "ten chars.";
      const int length = text.str().size();
      return 1000 * own_calls + length;
    }
"""


@pytest.mark.parametrize("where", ["same object", "another object", "archive"])
def test_own_malloc_yields_to_the_process(load, where, tmp_path):
    if where == "same object":
        objects = [c(OWN_MALLOC + USES_MALLOC, FLAGS)]
    else:
        own = c(OWN_MALLOC, FLAGS)
        own = archive(tmp_path / "liballoc.a", [own]) if where == "archive" else own
        objects = [c(USES_MALLOC, FLAGS), own]
    assert load(objects).run() == 11


def test_own_malloc_of_an_earlier_link_yields_too():
    import orclink

    library = orclink.Library()
    for source in OWN_MALLOC, USES_MALLOC:
        library.add(c(source, FLAGS))
        library.link()
    assert library.module.run() == 11


@pytest.mark.parametrize("compiler", [GCC, CLANG], ids=["gcc", "clang"])
def test_own_operator_new_yields_to_the_process(load, compiler):
    flags = "-O2 -fPIC -fsized-deallocation -fno-builtin"
    assert load([cxx(source, flags, compiler) for source in (USES_NEW, OWN_NEW)]).run() == 100


def test_hidden_malloc_stays_the_modules_own(load):
    own = c(OWN_MALLOC, FLAGS + " -fvisibility=hidden")
    user = c(
        "extern int own_calls; void* malloc(); EXPORT(run) { malloc(1); return own_calls; }", FLAGS
    )
    assert load([user, own]).run() == 1


def test_other_forms_of_operator_new_stay_the_modules_own(load):
    own = cxx("""
        struct Arena { char space[64]; };
        void* operator new(unsigned long, Arena& arena) { return arena.space + 8; }
    """)
    user = cxx("""
        struct Arena { char space[64]; } arena;
        void* operator new(unsigned long, Arena&);
        EXPORT(offset) { return new (arena) char - arena.space; }
    """)
    assert load([user, own]).offset() == 8
