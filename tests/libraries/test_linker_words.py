"""`libraries=` takes the words that a build gives its linker."""

import ctypes
import os
import shlex
import zlib

import orclink
import pytest
from kit import archive, c, placed, run, shared
from kit.checks import ANSWER, refused

pytestmark = pytest.mark.fresh_process

USER = "int which(void); EXPORT(run) { return which(); }"
MISSING = (orclink.LinkError, FileNotFoundError)


def install(path, number):
    """A library of the kind that its suffix says, whose `which` returns `number`."""
    code = c(f"int which(void) {{ return {number}; }}")
    path.parent.mkdir(exist_ok=True)
    return archive(path, [code]) if path.suffix == ".a" else placed(shared([code]), path)


# The files, numbered from 1; the words; and the file that must be chosen.
SEARCHES = {
    "a shared library": ("a/libx.so", "-La -lx", 1),
    "an archive": ("a/libx.a", "-La -lx", 1),
    "a shared library before an archive": ("a/libx.a a/libx.so", "-La -lx", 2),
    "the first folder": ("a/libx.so b/libx.so", "-Lb -La -lx", 2),
    "the first folder's archive": ("a/libx.a b/libx.so", "-La -Lb -lx", 1),
    "a folder that comes after the name": ("a/libx.so", "-lx -La", 1),
    "past a folder that does not exist": ("a/libx.so", "-Lnowhere -La -lx", 1),
    "a given folder before the system's": ("a/libz.a", "-La -lz", 1),
    "a file by its exact name": ("a/libx.so a/libx.a", "-La -l:libx.a", 2),
    "a file with a version": ("a/libx.so a/libx.so.2", "-La -l:libx.so.2", 2),
    "the first of two archives": ("a/libx.a a/liby.a", "-La -ly -lx", 2),
    "the first of two shared libraries": ("a/libx.so a/liby.so", "-La -ly -lx", 2),
    "a shared library that is named before an archive": ("a/libx.so a/liby.a", "-La -lx -ly", 1),
    "an archive that is named before a shared library": ("a/libx.so a/liby.a", "-La -ly -lx", 2),
    "a name that is repeated": ("a/libx.a", "-La -lx -La -lx", 1),
}


@pytest.mark.parametrize("search", SEARCHES)
def test_search_finds(load, search, tmp_path):
    files, words, wanted = SEARCHES[search]
    for number, file in enumerate(files.split(), 1):
        install(tmp_path / file, number)
    words = [word.replace("-L", f"-L{tmp_path}/") for word in words.split()]
    assert load(c(USER), libraries=words).run() == wanted


@pytest.mark.orclink_only  # The control's link is cached, whatever the working folder.
def test_folder_may_be_relative_and_hold_spaces(load, tmp_path):
    install(tmp_path / "my libraries" / "libx.so", 7)
    os.chdir(tmp_path)
    assert load(c(USER), libraries=["-Lmy libraries", "-lx"]).run() == 7


def test_archive_gives_only_the_members_that_are_needed(load, tmp_path):
    unlinkable = c("int absent(void); void* unused = absent;")
    archive(tmp_path / "libx.a", [unlinkable, c("int which(void) { return 7; }")])
    assert load(c(USER), libraries=[f"-L{tmp_path}", "-lx"]).run() == 7


def test_archive_may_need_a_later_library(load, tmp_path):
    source = '#include <zlib.h>\nint which(void) { return adler32(1, (Bytef*)"abc", 3); }'
    archive(tmp_path / "libx.a", [c(source)])
    assert load(c(USER), libraries=[f"-L{tmp_path}", "-lx", "-lz"]).run() == zlib.adler32(b"abc")


def test_archive_may_be_named_by_its_path(load, tmp_path):
    assert load(c(USER), libraries=[install(tmp_path / "libx.a", 7)]).run() == 7


def test_name_may_lead_to_a_linker_script_that_uses_the_folders(load, tmp_path):
    install(tmp_path / "b" / "libreal.a", 7)
    placed(b"INPUT ( -lreal )", tmp_path / "a" / "libx.so")
    assert load(c(USER), libraries=[f"-L{tmp_path}/a", f"-L{tmp_path}/b", "-lx"]).run() == 7


@pytest.mark.x86_64
def test_library_for_another_cpu_is_passed_over(load, tmp_path):
    foreign = bytearray(install(tmp_path / "a" / "libx.so", 1).read_bytes())
    foreign[18] = 183  # EM_AARCH64
    placed(bytes(foreign), tmp_path / "a" / "libx.so")
    install(tmp_path / "b" / "libx.so", 2)
    assert load(c(USER), libraries=[f"-L{tmp_path}/a", f"-L{tmp_path}/b", "-lx"]).run() == 2


def test_shared_library_does_not_become_global(load, tmp_path):
    install(tmp_path / "libx.so", 1)
    assert load(c(USER), libraries=[f"-L{tmp_path}", "-lx"]).run() == 1
    assert not hasattr(ctypes.CDLL(None), "which")


@pytest.mark.parametrize(
    "word", ["-lm", "-lc", "-ldl", "-lpthread", "-lrt", "-lstdc++", "-lgcc_s", "-lgomp", "-pthread"]
)
def test_the_toolchains_own_libraries(load, word):
    source = "#include <math.h>\nEXPORT(root) { return lround(cbrt(ARG(0))); }"
    assert load(c(source), libraries=[word]).root(27) == 3


def test_every_link_of_a_library_searches_the_archive(tmp_path):
    archive(tmp_path / "libx.a", [c("int which(void) { return 1; }"), c("int later = 2;")])
    library = orclink.Library(libraries=[f"-L{tmp_path}", "-lx"])
    library.add(c(USER))
    assert library.module.run() == 1
    library.add(c("extern int later; EXPORT(get) { return later; }"))
    assert library.module.get() == 2


def test_inspect_names_the_file_that_was_chosen(tmp_path):
    chosen = install(tmp_path / "libx.so", 1)
    report = orclink.inspect(c(USER), libraries=[f"-L{tmp_path}", "-lx"])
    assert {entry["name"]: entry["library"] for entry in report["imports"]}["which"] == str(chosen)


CLIENTS = {
    "zlib": """
        #include <zlib.h>
        EXPORT(check) { return crc32(0, (const Bytef*)"abc", 3) == 0x352441c2; }
    """,
    "openssl": """
        #include <openssl/sha.h>
        #include <openssl/ssl.h>
        EXPORT(check) {
          unsigned char digest[32];
          SHA256((const unsigned char*)"abc", 3, digest);
          return digest[0] == 0xba && digest[31] == 0xad && SSL_CTX_new(TLS_method());
        }
    """,
    "sqlite3": """
        #include <sqlite3.h>
        EXPORT(check) {
          sqlite3* database;
          sqlite3_stmt* query;
          sqlite3_open(":memory:", &database);
          sqlite3_prepare_v2(database, "select 6 * 7", -1, &query, 0);
          return sqlite3_step(query) == SQLITE_ROW && sqlite3_column_int(query, 0) == 42;
        }
    """,
}


@pytest.mark.parametrize("options", ["--libs", "--libs --static", "--libs --keep-system-libs"])
@pytest.mark.parametrize("package", CLIENTS)
def test_words_of_pkg_config(load, package, options):
    words = shlex.split(run(["pkg-config", *options.split(), package]))
    assert load(c(CLIENTS[package]), libraries=words).check() == 1


# Errors


def test_missing_library_is_named(tmp_path):
    refused(c(ANSWER), "nowhere", libraries=[f"-L{tmp_path}", "-lnowhere"], error=MISSING)


def test_folder_is_searched_only_for_its_own_load(tmp_path):
    install(tmp_path / "libprivate.a", 1)
    assert orclink.load(c(USER), libraries=[f"-L{tmp_path}", "-lprivate"]).run() == 1
    refused(c(USER), "private", libraries=["-lprivate"], error=MISSING)


@pytest.mark.parametrize(
    "word", ["-Wl,--wrap=malloc", "-Wl,--defsym,a=b", "-framework", "-fsanitize=address", "-Tx.ld"]
)
def test_word_that_cannot_be_honoured_is_refused_by_name(word):
    refused(c(ANSWER), word, libraries=["-lz", word], error=(orclink.LinkError, ValueError))


@pytest.mark.parametrize("word", ["-l", "-L", "-l:"])
def test_word_with_no_value_is_refused(word):
    refused(c(ANSWER), word, libraries=[word], error=(*MISSING, ValueError))


@pytest.mark.parametrize("name", ["libx.so", "libx.a"])
def test_damaged_library_is_named(name, tmp_path):
    placed(install(tmp_path / name, 1).read_bytes()[:100], tmp_path / name)
    refused(c(USER), name, libraries=[f"-L{tmp_path}", "-lx"])
