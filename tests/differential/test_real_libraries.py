"""Large static libraries, as the distribution builds them."""

import ctypes
import random

import pytest
from kit import c, installed

# They are compiled with -fPIE, which `g++ -shared` refuses.
pytestmark = [pytest.mark.fresh_process, pytest.mark.orclink_only]


def test_sqlite_runs_queries(load):
    library = installed("libsqlite3.a")
    client = c("""
        #include <sqlite3.h>
        #include <stdlib.h>
        static sqlite3* db;
        static int keep(void* out, int count, char** values, char** names) {
          *(int64_t*)out = atoll(values[0]);
          return 0;
        }
        EXPORT(query) {
          int64_t value = 0;
          if (!db && sqlite3_open(":memory:", &db)) return -1;
          return sqlite3_exec(db, (const char*)ARG(0), keep, &value, 0) ? -2 : value;
        }
    """)
    module = load([client, library])

    def query(text):
        buffer = ctypes.create_string_buffer(text.encode())
        return module.query(ctypes.addressof(buffer))

    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)"
    assert query(f"CREATE TABLE t AS {numbers} SELECT i, i * i % 997 AS r FROM n") == 0
    assert query("CREATE INDEX by_r ON t(r)") == 0
    wanted = sum(i for i in range(1, 5001) if i * i % 997 < 100)
    assert query("SELECT sum(i) FROM t WHERE r < 100") == wanted
    assert query("""SELECT json_extract('{"a": [4, 9]}', '$.a[1]') + round(sqrt(1764))""") == 51
    assert query("SELECT * FROM absent") == -2


def test_zstd_agrees_with_its_shared_library(load):
    library, reference = installed("libzstd.a"), ctypes.CDLL(str(installed("libzstd.so")))
    client = c("""
        #include <zstd.h>
        EXPORT(pack) { return ZSTD_compress((void*)ARG(0), ARG(1), (void*)ARG(2), ARG(3), ARG(4)); }
        EXPORT(unpack) { return ZSTD_decompress((void*)ARG(0), ARG(1), (void*)ARG(2), ARG(3)); }
    """)
    module = load([client, library])
    text = b" ".join(random.Random(1).choices([b"%d" % n**3 for n in range(500)], k=20_000))
    source, room = ctypes.create_string_buffer(text), len(text)
    for level in 1, 9, 19:
        packed, wanted, unpacked = (ctypes.create_string_buffer(room) for _ in range(3))
        size = module.pack(ctypes.addressof(packed), room, ctypes.addressof(source), room, level)
        length = ctypes.c_size_t(room)
        assert 0 < size == reference.ZSTD_compress(wanted, length, source, length, level) < room / 2
        assert packed.raw[:size] == wanted.raw[:size]
        assert (
            module.unpack(ctypes.addressof(unpacked), room, ctypes.addressof(packed), size) == room
        )
        assert unpacked.raw == text
