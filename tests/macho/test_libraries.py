"""What a Mach-O image takes from named libraries, from its caller and from dlsym."""

import json

import pytest
from kit.macho import archive, c, driver, host_library, output, run

USER = c("int value(void); int get(void) { return value(); }")


def with_libraries(*words, user=USER):
    """The result of `user`'s function `get`, or else the error."""
    source = f"""
        static const char* words[] = {{{", ".join(json.dumps(str(word)) for word in words)}}};
        int check(void) {{
          orclink_options options = {{sizeof options, 0, words, {len(words)}}};
          orclink_image* image = orclink_open(&(orclink_input){{USER}}, 1, &options);
          return image ? call(image, "get") : puts(orclink_error()) < 0;
        }}
    """
    return output(driver(source, USER=user))[0]


@pytest.fixture
def folder(tmp_path):
    host_library("int value(void) { return 1; }", tmp_path / "libone.dylib")
    host_library("int value(void) { return 2; }", tmp_path / "libtwo.dylib")
    for name in "libtwo.a", "libthree.a":
        archive(tmp_path / name, [c("int value(void) { return 3; }")])
    return tmp_path


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-lone -ltwo", "1"),
        ("-ltwo -lone", "2"),
        ("-lthree -lone", "3"),
        ("-lone -lthree", "1"),
        ("-lSystem -lc++ -lm -pthread -lthree", "3"),
    ],
)
def test_the_first_library_that_defines_a_name_gives_it(words, expected, folder):
    assert with_libraries(*words.split(), f"-L{folder}") == expected


def test_a_library_by_path_stays_out_of_the_global_scope(folder):
    source = """
        int check(void) {
          const char* path = LIBRARY;
          orclink_options options = {sizeof options, 0, &path, 1};
          CHECK(call(orclink_open(&(orclink_input){USER}, 1, &options), "get") == 2);
          CHECK(!orclink_open(&(orclink_input){USER}, 1, 0));
          return 0;
        }
    """
    assert run(driver(source, USER=USER, LIBRARY=folder / "libtwo.dylib")) == 0


@pytest.mark.parametrize("word", ["-labsent", "/absent/lib.dylib", "/absent/lib.a", "-framework"])
def test_a_library_that_cannot_be_opened_is_named(word):
    message = with_libraries(word)
    assert "cannot open library" in message
    assert word.removeprefix("-l") in message


def test_dlsym_searches_the_module_and_its_libraries(folder):
    user = c("""
        void* dlsym(void*, const char*);
        char* dlerror(void);
        #define NEXT ((void*)-1)
        #define DEFAULT ((void*)-2)
        #define SELF ((void*)-3)
        int value(void) { return 9; }
        int get(void) {
          CHECK(dlsym(DEFAULT, "value") == value && dlsym(SELF, "value") == value && !dlerror());
          CHECK(((int (*)(void))dlsym(NEXT, "value"))() == 1);
          CHECK(dlsym(DEFAULT, "puts") == puts);
          CHECK(!dlsym(DEFAULT, "absent") && dlerror());
          return 0;
        }
    """)
    assert with_libraries(folder / "libone.dylib", user=user) == "0"


def test_the_caller_supplies_a_name_as_it_is_written_in_c():
    source = """
        static int supplied(void) { return 5; }
        static void* find(void* unused, const char* name) {
          return strcmp(name, "value") ? 0 : supplied;
        }
        int check(void) {
          orclink_options options = {sizeof options, .find_symbol = find};
          return call(orclink_open(&(orclink_input){USER}, 1, &options), "get");
        }
    """
    assert run(driver(source, USER=USER)) == 5
