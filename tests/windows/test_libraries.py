"""Where a name that no object defines is found: DLLs, import libraries and default libraries."""

import ctypes
import os

import orclink
import pytest
from kit import asm, c, placed, shared
from kit.checks import ANSWER, refused
from kit.coff import archive, directives, import_library


def supplier(name, value):
    return shared([c(f"int {name}(void) {{ return {value}; }}")])


def user_of(name):
    return c(f"int {name}(void); EXPORT(run) {{ return {name}(); }}", "-O2 -fno-builtin")


def test_functions_and_variables_come_from_a_dll(load):
    library = shared([c("int counter = 5; int bump(void) { return ++counter; }")])
    user = c("""
        __declspec(dllimport) extern int counter;
        int bump(void);
        EXPORT(run) { int before = counter; return bump() - before; }
    """)
    assert load(user, libraries=[library]).run() == 1


def test_variable_needs_no_dllimport():
    user = c("extern int plain_number; EXPORT(run) { return plain_number; }")
    assert orclink.load(user, libraries=[shared([c("int plain_number = 9;")])]).run() == 9


def test_named_dlls_come_in_order_and_before_the_runtime():
    one, two = supplier("rand", -1), supplier("rand", -2)
    assert orclink.load(user_of("rand"), libraries=[one, two]).run() == -1
    assert orclink.load(user_of("rand"), libraries=[two, one]).run() == -2
    assert orclink.load(user_of("rand")).run() >= 0


def test_loaded_dlls_come_after_the_runtime_and_in_order():
    for library in supplier("clock", -1), supplier("in_process", 1), supplier("in_process", 2):
        ctypes.CDLL(str(library))
    assert orclink.load(user_of("in_process")).run() == 1
    assert orclink.load(user_of("clock")).run() >= 0


def test_named_dll_is_private_to_its_modules(tmp_path):
    library = placed(supplier("private_name", 3), tmp_path / "private.dll")
    assert orclink.load(user_of("private_name"), libraries=[library]).run() == 3
    refused(user_of("private_name"), "private.dll", "libraries=")


def test_dll_may_be_given_by_name(tmp_path, monkeypatch):
    for number, name in enumerate(["by_option", "by_path", "by_folder"]):
        placed(supplier(name, number), tmp_path / name / f"{name}.dll")
    options = ["-lby_option", f"-L{tmp_path / 'by_option'}"]
    assert orclink.load(user_of("by_option"), libraries=options).run() == 0
    monkeypatch.setenv("PATH", f"{os.environ['PATH']};{tmp_path / 'by_path'}")
    assert orclink.load(user_of("by_path"), libraries=["by_path.dll"]).run() == 1
    with os.add_dll_directory(tmp_path / "by_folder"):
        assert orclink.load(user_of("by_folder"), libraries=["by_folder.dll"]).run() == 2


def test_current_folder_is_not_searched(tmp_path):
    os.chdir(placed(supplier("planted", 4), tmp_path / "planted.dll").parent)
    refused(user_of("planted"), "cannot find", "planted.dll", libraries=["planted.dll"])
    assert orclink.load(user_of("planted"), libraries=["./planted.dll"]).run() == 4


def test_file_that_is_not_a_dll_is_named(tmp_path):
    refused(
        c(ANSWER), "text.dll", "not a DLL", libraries=[placed(b"x" * 99, tmp_path / "text.dll")]
    )


def test_import_library_gives_names_ordinals_and_data(tmp_path):
    source = "int level = 400; int named(void) { return 1; } int numbered(void) { return 20; }"
    placed(
        shared([c(source), directives("/EXPORT:secret=numbered,@7,NONAME")]), tmp_path / "sums.dll"
    )
    exports = ["named", "renamed == named", "by_number @7 NONAME", "level DATA"]
    imports = import_library(tmp_path / "sums.lib", "sums.dll", exports)
    user = c("""
        __declspec(dllimport) extern int level;
        __declspec(dllimport) int named(void);
        int by_number(void), renamed(void);
        EXPORT(run) { return level + by_number() + named() + 2 * renamed(); }
    """)
    assert orclink.load(user, libraries=[imports]).run() == 423
    assert orclink.load([user, imports.read_bytes()]).run() == 423


def test_import_library_chooses_its_dll(load, tmp_path):
    ctypes.CDLL(str(placed(supplier("contested", 1), tmp_path / f"loser{id(load)}.dll")))
    winner = placed(supplier("contested", 2), tmp_path / f"winner{id(load)}.dll")
    ctypes.CDLL(str(winner))
    imports = import_library(tmp_path / "winner.lib", winner.name, ["contested"])
    later = archive(tmp_path / "later.lib", [c("int contested(void) { return 3; }")])
    assert load([user_of("contested"), imports, later]).run() == 2


def test_import_librarys_missing_dll_is_named(tmp_path):
    imports = import_library(tmp_path / "gone.lib", "gone.dll", ["vanished"])
    refused([user_of("vanished"), imports], "gone.dll", "not found")


def test_default_libraries_may_ask_for_more(tmp_path, monkeypatch):
    outer = c(
        '#pragma comment(lib, "inner part")\nint inner(void); int outer() { return inner() + 1; }'
    )
    archive(tmp_path / "outer.lib", [outer])
    archive(tmp_path / "inner part.lib", [c("int inner(void) { return 6; }")])
    objects = [
        user_of("outer"),
        directives("/DEFAULTLIB:outer /DEFAULTLIB:MSVCRT /DEFAULTLIB:none"),
    ]
    refused(objects, "undefined", "outer")
    assert orclink.load(objects, libraries=[f"-L{tmp_path}"]).run() == 7
    monkeypatch.setenv("LIB", str(tmp_path))
    assert orclink.load(objects).run() == 7


def test_default_library_of_the_system_needs_no_import_library():
    user = c("""
        #pragma comment(lib, "shlwapi.lib")
        __declspec(dllimport) int StrToIntA(const char*);
        EXPORT(run) { return StrToIntA("314"); }
    """)
    assert orclink.load(user).run() == 314


def test_paths_need_not_be_ascii(tmp_path):
    folder = tmp_path / "\N{GREEK SMALL LETTER MU} \u6838 \N{ROCKET}"
    library = placed(supplier("abroad", 11), folder / "\u5e93.dll")
    assert (
        orclink.load(placed(user_of("abroad"), folder / "\u6838.obj"), libraries=[library]).run()
        == 11
    )
    with pytest.raises(FileNotFoundError, match="\u65e0\\.obj"):
        orclink.load(folder / "\u65e0.obj")


def test_symbols_may_be_supplied():
    callback = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 12)
    importer = c("__declspec(dllimport) int given(void); EXPORT(other) { return given(); }")
    module = orclink.load([user_of("given"), importer], symbols={"given": callback})
    assert (module.run(), module.other()) == (12, 12)


def test_module_may_be_a_library():
    base = orclink.load(c("int shared_count = 7; int next(void) { return ++shared_count; }"))
    module = orclink.load(user_of("next"), libraries=[base])
    assert (
        module.run() == ctypes.c_int.from_address(orclink.address(base, "shared_count")).value == 8
    )


def test_whole_archive_links_every_member(tmp_path):
    library = archive(tmp_path / "kernels.lib", [c(ANSWER), asm(".data\n.long 1")])
    assert orclink.load(orclink.whole_archive(library)).answer() == 42
