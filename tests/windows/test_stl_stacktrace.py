"""What Microsoft's <stacktrace> calls, declared and called as its header does."""

import ctypes
import re

import orclink
from kit import cxx, placed

USER = """
    using Write = size_t (*)(char*, size_t, void*);
    using Fill = size_t (*)(size_t, void*, void*, Write);
    extern "C" {
    unsigned short __std_stacktrace_capture(unsigned long, unsigned long, void**, unsigned long*);
    void __std_stacktrace_description(void*, void*, Fill);
    void __std_stacktrace_address_to_string(void*, void*, Fill);
    void __std_stacktrace_source_file(void*, void*, Fill);
    unsigned __std_stacktrace_source_line(void*);
    void __std_stacktrace_to_string(void**, size_t, void*, Fill);
    }
    static char text[1 << 16];
    static size_t fill(size_t size, void* string, void* context, Write write) {
      ((char*)string)[size = write((char*)string, size, context)] = 0;
      return size;
    }
    namespace walk {
    int descend(int depth, const TVMFFIAny* args) {
      if (depth) return descend(depth - 1, args);
      return __std_stacktrace_capture(ARG(0), ARG(1), (void**)ARG(2), (unsigned long*)ARG(3));
    }
    }
    EXPORT(capture) { return walk::descend(2, args); }
    EXPORT(line) { return __std_stacktrace_source_line((void*)ARG(0)); }
    #define TEXT(name, ...) \\
      EXPORT(name) { __std_stacktrace_##name(__VA_ARGS__, text, fill); return (int64_t)text; }
    TEXT(description, (void*)ARG(0))
    TEXT(address_to_string, (void*)ARG(0))
    TEXT(source_file, (void*)ARG(0))
    TEXT(to_string, (void**)ARG(0), ARG(1))
"""


def capture(module, skipped, room):
    frames, digest = (ctypes.c_uint64 * (room + 1))(), ctypes.c_uint32()
    count = module.capture(skipped, room, ctypes.addressof(frames), ctypes.addressof(digest))
    assert not any(frames[count:])
    return frames[:count], digest.value


def test_capture_starts_in_the_caller_and_skips_and_stops_as_asked():
    module = orclink.load(cxx(USER, "-O0"))
    frames, digest = capture(module, 0, 4)
    names = [orclink.symbolize(frame).function.split("(")[0] for frame in frames]
    assert names == ["walk::descend"] * 3 + ["capture_body"]
    assert frames[0] != frames[1] == frames[2]
    assert capture(module, 0, 4) == (frames, digest)
    assert capture(module, 2, 2)[0] == frames[2:] and capture(module, 2, 2)[1] != digest
    assert capture(module, 0, 0)[0] == capture(module, 2**32 - 1, 4)[0] == []
    assert module.capture(0, 1, ctypes.addressof(room := ctypes.c_uint64()), 0) == 1
    assert room.value == frames[0]


def test_frames_are_named_in_loaded_code_and_in_dlls(tmp_path):
    orclink.load(cxx(USER), keep_module_alive=False)  # A user that has gone is not asked.
    module = orclink.load(placed(cxx(USER, "-O0"), tmp_path / "user.obj"))
    frames = capture(module, 0, 400)[0]
    names = [ctypes.string_at(module.description(frame)).decode() for frame in frames]
    offset = orclink.symbolize(frames[0]).offset
    assert re.fullmatch(rf".*user\.obj!walk::descend\(int,.*\)\+0x{offset:x}", names[0])
    in_python = next(n for n, name in enumerate(names) if re.match(r"python3\d+\.dll", name))
    assert names[in_python].endswith(f".dll+0x{frames[in_python] - ctypes.pythonapi._handle:x}")
    assert ctypes.string_at(module.address_to_string(frames[0])).decode() == names[0]
    array = (ctypes.c_uint64 * len(frames))(*frames)
    whole = ctypes.string_at(module.to_string(ctypes.addressof(array), len(frames))).decode()
    assert whole == "\n".join(f"{n}> {name}" for n, name in enumerate(names))
    assert (ctypes.string_at(module.source_file(frames[0])), module.line(frames[0])) == (b"", 0)
    assert ctypes.string_at(module.description(1)) == b""
