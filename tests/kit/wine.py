"""Under Wine, compilers and linkers are Linux programs, which tests/windows/run starts for us."""

import os
import re
from multiprocessing.connection import Client

ADDRESS = os.environ.get("ORCLINK_TEST_LINUX")


def which(program):
    found = program if program.endswith(".exe") else _ask("which", program)
    return f"Z:{found}" if found and found.startswith("/") else found


def run(words, cwd=None, **options):
    return _ask("run", [_on_linux(word) for word in words], cwd=cwd and _on_linux(cwd), **options)


def _on_linux(word):
    """Wine's drive Z: is the root."""
    drives = {"Z": "", "C": os.environ["WINEPREFIX"] + "/drive_c"}
    word = re.sub(r"^Z:/", "/", str(word))
    return re.sub(r"([CZ]):(\\.*)", lambda path: drives[path[1]] + path[2].replace("\\", "/"), word)


def _ask(service, argument, **options):
    port, key = ADDRESS.split()
    with Client(("127.0.0.1", int(port)), authkey=key.encode()) as connection:
        connection.send((service, argument, options))
        return connection.recv()
