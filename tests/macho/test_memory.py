"""Pages: their size, their protection, and their reuse."""

import pytest
from kit import placed
from kit.macho import asm, c, driver, run


def test_pages_are_those_of_a_mac():
    assert run(c("int getpagesize(void); int check(void) { return getpagesize(); }")) == 16384


@pytest.mark.parametrize(
    ("access", "faults"),
    [
        ("*(volatile int*)check = 0", True),
        ("*(volatile int*)&constant = 0", True),
        ("*(void* volatile*)&relocated = 0", True),
        ("((void (*)(void))instruction)()", True),
        ("*(volatile int*)instruction = 0", False),
    ],
)
def test_no_page_is_both_writable_and_executable(access, faults):
    source = f"""
        const int constant = 1;
        void* const relocated = check;
        unsigned instruction[] = {{0xd65f03c0}};  // ret
        void* signal(int, void (*)(int));
        int check(void) {{
          int status, child = fork();
          if (child == 0) {{
            for (int number = 7; number <= 11; ++number) signal(number, _exit);  // SIGBUS, SIGSEGV
            {access};
            _exit(0);
          }}
          waitpid(child, &status, 0);
          return status != 0;
        }}
    """
    assert run(driver(source)) == faults


def test_a_later_image_finds_zeros_where_an_earlier_one_wrote():
    dirty = c("""
        static volatile char small[100], large[300000];
        int use(void) {
          int sum = 0;
          for (int i = 0; i < 300000; i += 999) sum += large[i]++ + small[i % 100];
          for (int i = 0; i < 100; ++i) small[i] = 1;
          return sum;
        }
    """)
    source = """
        int check(void) {
          for (int round = 0; round < 40; ++round) {
            orclink_image* image = open_path(DIRTY, 0);
            CHECK(call(image, "use") == 0);
            orclink_close(image);
          }
          return 0;
        }
    """
    assert run(driver(source, DIRTY=dirty)) == 0


@pytest.mark.parametrize(("flags", "seen"), [("0", 7), ("ORCLINK_MMAP", 9)])
def test_large_constants_stay_in_the_file_only_if_asked(flags, seen, tmp_path):
    weights = asm(".const\n .globl _weights\n .p2align 2\n _weights: .fill 2 << 20, 1, 7")
    source = f"""
        void* fopen(const char*, const char*);
        int fseek(void*, long, int), fputc(int, void*), fclose(void*);
        int check(void) {{
          orclink_image* image = orclink_open(&(orclink_input){{WEIGHTS, 0, 0, {flags}}}, 1, 0);
          const volatile char* weights = orclink_symbol(image, "weights");
          CHECK(weights[0] == 7 && weights[(2 << 20) - 1] == 7);
          void* file = fopen(WEIGHTS, "r+");
          fseek(file, 1 << 20, 0);
          for (int i = 0; i < 16384; ++i) fputc(9, file);
          fclose(file);
          const int seen = weights[1 << 20];
          orclink_close(image);
          return seen;
        }}
    """
    assert run(driver(source, WEIGHTS=placed(weights, tmp_path / "weights.o"))) == seen
