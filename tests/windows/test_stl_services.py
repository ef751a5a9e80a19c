"""The rest of what code built with Microsoft's headers takes from its static libraries. The
declarations are those of the headers, and Python's own calls are the control."""

import ctypes
import math
import os
import re
import shutil
import stat
import struct
import tempfile
import threading
import time
from ctypes import byref, c_bool, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
import orclink
import pytest
from kit import ROOT, asm, c, cxx
from kit.checks import refused
from kit.probes import NOTE, Notes
from kit.stl import Helpers

FILE_NOT_FOUND, FILE_EXISTS, FOLDER_NOT_EMPTY, NOT_A_REPARSE_POINT = 2, 80, 145, 4390


class Flagged(ctypes.Structure):
    _fields_ = (("value", c_bool), ("error", c_uint32))


class Sized(ctypes.Structure):
    _fields_ = (("value", c_uint32), ("error", c_uint32))


@pytest.fixture(scope="module")
def fs():
    return Helpers("__std_fs_", "stl_filesystem.cc")


@pytest.fixture(scope="module")
def std():
    return Helpers("__std_", "stl_services.h")


def test_shared_mutex():
    mutex, lock = Helpers("_Smtx_", "stl_services.h"), byref(c_void_p())
    mutex.lock_shared(lock)
    assert (mutex.try_lock_shared(lock), mutex.try_lock_exclusive(lock)) == (1, 0)
    mutex.unlock_shared(lock), mutex.unlock_shared(lock)
    assert (mutex.try_lock_exclusive(lock), mutex.try_lock_shared(lock)) == (1, 0)
    mutex.unlock_exclusive(lock), mutex.lock_exclusive(lock)
    assert mutex.try_lock_exclusive(lock) == 0


@pytest.mark.parametrize("name", ["for", "for_unchecked"])
def test_timed_wait_works_with_the_mutex_and_condition_of_microsofts_dll(name):
    wait, dll = getattr(Helpers("_Cnd_timedwait_", "stl_services.h"), name), ctypes.CDLL("msvcp140")
    mutex, condition, plain = (c_uint64 * 10)(), (c_uint64 * 9)(), 2
    dll._Mtx_init_in_situ(mutex, plain), dll._Cnd_init_in_situ(condition), dll._Mtx_lock(mutex)
    locked, start = bytes(mutex), time.perf_counter()
    while (answer := wait(condition, mutex, 30)) == 0:  # A wake may be spurious.
        assert time.perf_counter() - start < 60
    assert answer == 2 and time.perf_counter() - start > 0.01 and bytes(mutex) == locked

    def signal():
        dll._Mtx_lock(mutex), dll._Cnd_signal(condition), dll._Mtx_unlock(mutex)

    thread, start = threading.Thread(target=signal), time.perf_counter()
    thread.start()
    assert wait(condition, mutex, 60_000) == 0 and time.perf_counter() - start < 50
    assert dll._Mtx_current_owns(mutex) & 0xFF
    dll._Mtx_unlock(mutex), thread.join()


def test_containers_are_told_that_there_is_no_asan():
    flags = [f"_Asan_{kind}_should_annotate" for kind in ("optional", "string", "vector")]
    calls = ["__asan_poison_memory_region", "__asan_unpoison_memory_region"]
    calls += ["__sanitizer_annotate_contiguous_container"]
    source = "".join(
        f'#pragma comment(linker, "/alternatename:{name}={name}_default")\n'
        for name in flags + calls
    )
    source += f"""
        extern const _Bool {", ".join(flags)};
        void {"(), ".join(calls)}();
        EXPORT(run) {{ {"(), ".join(calls)}(); return 10 + {" + ".join(flags)}; }}
    """
    assert orclink.load(c(source)).run() == 10


@pytest.mark.parametrize("suffix", ["", "_clr"])
def test_call_once_is_pending_until_it_succeeds(suffix):
    source = f"""
        __declspec(dllimport) int __std_init_once_complete{suffix}(void**, long, void*),
            __std_init_once_begin_initialize{suffix}(void**, long, int*, void*);
        void _Thrd_sleep_for(unsigned long), __std_init_once_link_alternate_names_and_abort(void);
        EXPORT(attempt) {{
          static void* once;
          int pending;
          _Thrd_sleep_for(1);
          if (!__std_init_once_begin_initialize{suffix}(&once, 0, &pending, 0) ||
              (pending && !__std_init_once_complete{suffix}(&once, ARG(0) ? 0 : 4, 0)))
            __std_init_once_link_alternate_names_and_abort();
          return pending;
        }}
    """
    module = orclink.load(c(source))
    assert [module.attempt(succeeds) for succeeds in (0, 1, 1)] == [1, 1, 0]


def test_text_of_a_system_error(std):
    text = c_void_p()
    size = std.system_error_allocate_message(5, byref(text), result=c_size_t)
    assert ctypes.string_at(text, size).decode() == ctypes.FormatError(5).rstrip()
    std.system_error_deallocate_message(text)
    assert std.system_error_allocate_message(0x2FFFFFFF, byref(c_void_p()), result=c_size_t) == 0
    trim = std.get_string_size_without_trailing_whitespace
    assert [trim(word, c_size_t(len(word))) for word in (b"a b \r\n\0", b" ", b"")] == [3, 0, 0]


@pytest.mark.parametrize(("kind", "encoding"), [("char", "cp1252"), ("wchar_t", "utf-16-le")])
def test_primary_sort_key_ignores_case_and_accents(std, kind, encoding):
    class Collation(ctypes.Structure):
        _fields_ = (("page", c_uint32), ("locale", ctypes.c_wchar_p))

    def key(text, locale, room=64):
        arrays = (
            ctypes.create_string_buffer(room),
            ctypes.create_string_buffer(text.encode(encoding)),
        )
        sizes = room, len(text.encode(encoding))
        ends = [byref(a, at) for a, size in zip(arrays, sizes, strict=True) for at in (0, size)]
        size = getattr(std, f"regex_transform_primary_{kind}")(
            *ends, byref(Collation(1252, locale))
        )
        return arrays[0].raw[: size * len("a".encode(encoding))], size

    assert key("aB", None) == ("aB".encode(encoding), 2)
    assert key("aB", None, room=1) == (b"\0", 2)
    assert key("a", "en-US") == key("A", "en-US") != key("b", "en-US")
    assert key("a", "en-US")[0][:2] == key("á", "en-US")[0][:2]


def test_facet_that_was_made_on_demand_goes_with_the_module(tmp_path):
    notes = Notes(tmp_path)
    source = """
        namespace std {
        class _Facet_base {
         public:
          virtual ~_Facet_base() { note("deleted"); }
          virtual void _Incref() noexcept { ++count; }
          virtual _Facet_base* _Decref() noexcept { return --count ? nullptr : this; }
          int count = 0;
        };
        void _Facet_Register(_Facet_base*);
        }
        EXPORT(make) {
          auto* facet = new std::_Facet_base;
          for (int n = 0; n < ARG(0); ++n) facet->_Incref();
          std::_Facet_Register(facet);
          return 0;
        }
    """
    module = orclink.load(cxx(NOTE + source), keep_module_alive=False)
    module.make(1), module.make(2)
    assert notes.take() == ""
    del module
    assert notes.take() == "deleted"


def test_names_of_files(fs, tmp_path):
    def text(call):
        room = ctypes.create_unicode_buffer(300)
        assert call(room) == (len(room.value), 0)
        return room.value

    (tmp_path / "é").touch()
    assert fs.set_current_path(tmp_path) == 0 and os.getcwd() == str(tmp_path)
    assert fs.set_current_path("absent") == FILE_NOT_FOUND
    assert text(lambda room: fs.get_current_path(300, room, result=Sized)) == os.getcwd()
    full = text(lambda room: fs.get_full_path_name("a/../é", 300, room, result=Sized))
    assert full == os.path.abspath("é")
    temporary = text(lambda room: fs.get_temp_path(room, result=Sized))
    assert os.path.samefile(temporary, tempfile.gettempdir())

    handle, attributes = c_void_p(), c_uint32()
    assert fs.open_handle(byref(handle), "absent", 0x80, 0) == FILE_NOT_FOUND
    fs.close_handle(handle)
    assert fs.open_handle(byref(handle), "é", 0x80, 0) == 0
    final = text(lambda room: fs.get_final_path_name_by_handle(handle, room, 300, 0, result=Sized))
    assert final.removeprefix("\\\\?\\") == os.path.realpath("é")
    assert fs.get_file_attributes_by_handle(handle, byref(attributes)) == 0
    assert attributes.value == os.stat("é").st_file_attributes
    fs.close_handle(handle)
    assert fs.get_file_attributes_by_handle(handle, byref(attributes)) != 0


def test_conversions_of_names(fs):
    def narrow(function, page, text):
        room = ctypes.create_string_buffer(16)
        size, error = function(page, text, len(text), room, 16, result=Sized)
        return error or room.raw[:size]

    no_translation, strict = 1113, fs.convert_wide_to_narrow
    assert fs.code_page() == 0
    assert narrow(strict, 65001, "é水") == "é水".encode() and narrow(strict, 1252, "é") == b"\xe9"
    assert narrow(strict, 1252, "水") == narrow(strict, 65001, "\ud800") == no_translation
    assert narrow(fs.convert_wide_to_narrow_replace_chars, 1252, "é水") == b"\xe9?"
    room = ctypes.create_unicode_buffer(8)
    assert fs.convert_narrow_to_wide(65001, "é水".encode(), 5, room, 8, result=Sized) == (2, 0)
    assert room.value == "é水"
    assert fs.convert_narrow_to_wide(65001, b"\xff", 1, room, 8, result=Sized)[1] == no_translation


def test_listing(fs, tmp_path):
    for name in "a", "b é":
        (tmp_path / name).touch()
    listing, entry, names, error = c_void_p(-1), ctypes.create_string_buffer(592), set(), 0
    assert fs.directory_iterator_open(tmp_path / "*", byref(listing), entry) == 0
    while error == 0:
        names.add(ctypes.wstring_at(ctypes.addressof(entry) + 44))
        error = fs.directory_iterator_advance(listing, entry)
    assert (names - {".", ".."}, error) == (set(os.listdir(tmp_path)), 18)
    assert fs.directory_iterator_open(tmp_path / "absent/*", byref(listing), entry) == 3
    fs.directory_iterator_close(listing)


def test_status_and_identity(fs, tmp_path):
    one, link, other = (tmp_path / name for name in ("one", "link", "other"))
    one.write_text("12345"), other.touch()
    assert fs.create_hard_link(link, one) == 0 and os.path.samefile(link, one)
    assert fs.set_last_write_time(c_int64(130_000_000_000_000_000), one) == 0
    assert os.stat(one).st_mtime == 13_000_000_000 - 11_644_473_600
    record = ctypes.create_string_buffer(32)
    for wanted, links in (0x2B, 0), (0x3B, 2):
        assert fs.get_stats(one, record, wanted, -1) == 0
        *fields, known = struct.unpack("qQIIII", record.raw)
        assert fields == [130_000_000_000_000_000, 5, os.stat(one).st_file_attributes, 0, links]
        assert known & wanted == wanted & ~1
    assert fs.get_stats(tmp_path / "absent", record, 3, -1) == FILE_NOT_FOUND

    def identity(path):
        assert fs.get_file_id(record, path) == 0
        return record.raw[:24]

    assert identity(one) == identity(link) != identity(other)
    answers = [fs.equivalent(one, path, result=Flagged) for path in (link, other, tmp_path / "no")]
    assert answers == [(True, 0), (False, 0), (False, FILE_NOT_FOUND)]
    sizes = [c_uint64() for _ in range(3)]
    for path in one, tmp_path:
        assert fs.space(path, *map(byref, sizes)) == 0
        assert sizes[1].value == shutil.disk_usage(tmp_path).total >= sizes[2].value > 0
    assert fs.space(tmp_path / "absent/file", *map(byref, sizes)) != 0
    assert sizes[0].value == 2**64 - 1


def test_changes_to_files(fs, tmp_path):
    folder, file = tmp_path / "folder", tmp_path / "folder/file"
    assert [fs.create_directory(folder, result=Flagged) for _ in range(2)] == [(1, 0), (0, 0)]
    (tmp_path / "draft").write_text("12345"), file.touch()
    assert fs.create_directory(file, result=Flagged) == (False, 183)
    assert fs.rename(tmp_path / "draft", file) == fs.resize_file(file, c_int64(3)) == 0
    assert file.read_text() == "123" and os.listdir(tmp_path) == ["folder"]
    for is_read_only in True, False, True:
        assert fs.change_permissions(file, c_bool(True), c_bool(is_read_only)) == 0
        assert bool(file.stat().st_mode & stat.S_IWRITE) != is_read_only
    removed = [fs.remove(path, result=Flagged) for path in (folder, file, file, folder)]
    assert removed == [(False, FOLDER_NOT_EMPTY), (True, 0), (False, 0), (True, 0)]
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("option", "age", "answer"),
    [(0, 9, (0, FILE_EXISTS)), (1, 9, (0, 0)), (2, -9, (1, 0)), (4, 9, (1, 0)), (4, -9, (0, 0))],
)
def test_copy_onto_an_existing_file(fs, option, age, answer, tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    source.write_text("old")
    assert fs.copy_file(source, target, option, result=Flagged) == (True, 0)
    source.write_text("new")
    os.utime(target, (source.stat().st_mtime - age,) * 2)
    assert fs.copy_file(source, target, option, result=Flagged) == answer
    assert target.read_text() == ("new" if answer[0] else "old")
    assert fs.copy_file(source, source, option, result=Flagged)[1] != 0
    assert source.read_text() == "new"


@pytest.mark.parametrize(("tag", "flags"), [(0xA000000C, b"\0" * 4), (0xA0000003, b"")])
def test_target_is_found_in_a_links_data(fs, tag, flags):
    """Wine makes no symbolic link, so this is the data that Windows would give."""
    for shown in "C:\\b", "":
        names = ("\\??\\C:\\a" + shown).encode("utf-16-le")
        data = struct.pack("IHHHHHH", tag, 0, 0, 0, 16, 16, 2 * len(shown)) + flags + names
        text, size = c_void_p(), ctypes.c_uint16()
        assert fs.read_name_from_reparse_data_buffer(data, byref(text), byref(size)) == 0
        assert ctypes.wstring_at(text, size.value) == (shown or "\\??\\C:\\a")
        assert fs.is_junction_from_reparse_data_buffer(data, result=c_bool) == (not flags)
    assert fs.read_name_from_reparse_data_buffer(bytes(32), byref(text), byref(size)) == 4393


def test_link_data_of_an_ordinary_file_is_an_error(fs, tmp_path):
    (tmp_path / "file").touch()
    handle, room = c_void_p(), ctypes.create_string_buffer(16384)
    assert fs.open_handle(byref(handle), tmp_path / "file", 0x80, 0x2200000) == 0
    assert fs.read_reparse_data_buffer(handle, room, len(room)) == NOT_A_REPARSE_POINT
    assert fs.write_reparse_data_buffer(handle, room) != 0
    fs.close_handle(handle)


def test_later_parts_of_the_library_are_found_in_their_dlls():
    source = """
        double __std_smf_riemann_zeta(double);
        void *_Aligned_get_default_resource(void), __std_atomic_notify_all_direct(void*);
        EXPORT(run) {
          __std_atomic_notify_all_direct(&args);
          return _Aligned_get_default_resource() ? 1000 * __std_smf_riemann_zeta(2) : 0;
        }
    """
    assert orclink.load(c(source)).run() == 1644


def test_wide_formats_take_wide_strings_as_in_a_dll(monkeypatch):
    monkeypatch.delenv("LIB", raising=False)  # The cross toolchain's libc++.lib has an snprintf.
    source = """
        typedef unsigned long long Options;
        #define OPTIONS(name) \\
          __attribute__((noinline)) inline Options* name() { static Options o; return &o; }
        extern "C" {
        OPTIONS(__local_stdio_printf_options)
        OPTIONS(__local_stdio_scanf_options)
        int __stdio_common_vswprintf(Options, wchar_t*, size_t, const wchar_t*, void*, void*);
        int __stdio_common_vswscanf(Options, const wchar_t*, size_t, const wchar_t*, void*, void*);
        int snprintf(char*, size_t, const char*, ...);
        }
        EXPORT(run) {
          wchar_t printed[8];
          const wchar_t* text = L"abc";
          __stdio_common_vswprintf(*__local_stdio_printf_options(), printed, 8, L"%s", 0, &text);
          void* out = (void*)ARG(0);
          __stdio_common_vswscanf(*__local_stdio_scanf_options(), printed, -1, L"%s", 0, &out);
          return snprintf((char*)ARG(1), 8, "%.0f %.1f", 2.5, 0.25);
        }
    """
    wide, narrow = ctypes.create_unicode_buffer(8), ctypes.create_string_buffer(8)
    code = cxx(source, "-O2 -fno-builtin")
    orclink.load(code).run(ctypes.addressof(wide), ctypes.addressof(narrow))
    assert (wide.value, narrow.value) == ("abc", b"2 0.2")


def test_name_of_a_type():
    source = """
        struct __type_info_node { void* words[2]; };
        extern __type_info_node __type_info_root_node;
        extern "C" const char* __std_type_info_name(void* names, __type_info_node* list);
        class type_info;
        namespace std { using ::type_info; }
        class type_info { virtual ~type_info(); };
        struct Kernel {};
        EXPORT(name) {
          void* names = (char*)&typeid(Kernel) + 8;
          return (int64_t)__std_type_info_name(names, &__type_info_root_node);
        }
        EXPORT(list) { return (int64_t)&__type_info_root_node; }
    """
    module = orclink.load(cxx(source))
    assert ctypes.string_at(module.name()) == b"struct Kernel"
    assert module.list() % 16 == 0 and any(ctypes.string_at(module.list(), 16))


def test_instruction_sets_are_those_of_the_cpu():
    source = """
        extern int __isa_enabled, __isa_available;
        EXPORT(enabled) { return __isa_enabled; }
        EXPORT(available) { return __isa_available; }
    """
    module, has = orclink.load(c(source)), ctypes.windll.kernel32.IsProcessorFeaturePresent
    assert [module.enabled() >> bit & 1 for bit in (1, 2, 5)] == [has(10), has(38), has(40)]
    assert module.available() == module.enabled().bit_length() - 1


def test_large_frame_is_probed_through_alloca_probe():
    source = """
        .globl probe
        probe: mov $0x40000, %eax; call _alloca_probe; sub %rax, %rsp
        movb $1, (%rsp); add %rax, %rsp; ret
    """
    assert ctypes.CFUNCTYPE(c_int)(orclink.address(orclink.load(asm(source)), "probe"))() == 0x40000


MATH = re.findall(
    r"VECTORISED\((\w+), x(, y)?\)", (ROOT / "src/os/windows/vector_math.cc").read_text()
)


@pytest.mark.parametrize(("dtype", "mark"), [("float64", ""), ("float32", "f")])
def test_vectorised_mathematics_agrees_with_python(dtype, mark):
    has = ctypes.windll.kernel32.IsProcessorFeaturePresent
    widths = {16: "xmm"}
    widths |= {size: name for size, name, code in [(32, "ymm", 39), (64, "zmm", 41)] if has(code)}
    source, item = "", np.dtype(dtype).itemsize
    for (name, _), (size, r) in ((one, other) for one in MATH for other in widths.items()):
        move = "movups" if size == 16 else "vmovups"
        source += f"""
            .globl {name}_{size}
            {name}_{size}: push %rcx; sub $64, %rsp
            {move} (%rcx), %{r}0; {move} (%rdx), %{r}1
            call __vdecl_{name}{mark}{size // item}
            add $64, %rsp; pop %rcx; {move} %{r}0, (%rcx); ret
        """
    module = orclink.load(asm(source))
    assert len(MATH) > 20
    for (name, takes_two), size in ((one, other) for one in MATH for other in widths):
        x = np.linspace(0.1, 0.9, size // item, dtype=dtype) + (name in ("acosh", "floor", "trunc"))
        y = np.linspace(0.3, 2, size // item, dtype=dtype)
        wanted = list(map(getattr(math, name), *[x.tolist(), y.tolist()][: 1 + bool(takes_two)]))
        call = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(orclink.address(module, f"{name}_{size}"))
        call(x.ctypes.data, y.ctypes.data)
        np.testing.assert_allclose(x, wanted, rtol=4 * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.parametrize(
    ("symbol", "advice"),
    [
        ("_RTC_Check_4_to_1", "/RTC"),
        ("__vdecl_cexpf4", "no_vector"),
        # No version of the library has this, so %LIB% cannot supply it.
        ("__std_next_helper", "msvcprt.lib"),
    ],
)
def test_what_is_not_supplied_comes_with_advice(symbol, advice):
    refused(asm(f'.globl use\nuse: call "{symbol}"'), "undefined", advice)
