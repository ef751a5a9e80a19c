"""Keep a CuTe kernel on disk, and compile it again if its entry is damaged.

python run.py CACHE_FOLDER
"""

import hashlib
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import orclink
import tvm_ffi

ARCHITECTURE = os.environ.setdefault("CUTE_DSL_ARCH", "sm_90a")


def cached_kernel(cache: Path) -> tvm_ffi.Module:
    """A GPU kernel would also pass `libraries=cutlass.runtime.find_runtime_libraries()`."""
    source = Path(__file__).with_name("kernel.py").read_text()
    key = f"{version('nvidia-cutlass-dsl')} {ARCHITECTURE} {source}"
    entry = cache / f"{hashlib.sha256(key.encode()).hexdigest()}.o"
    try:
        return orclink.load(entry)
    except FileNotFoundError:
        print("compiling: no entry")
    except orclink.LinkError as error:
        # Such as a file cut short by a crash. A changed byte of code would need a checksum.
        print(f"compiling: {error}")

    import kernel  # Only a miss pays for importing the DSL.

    # Another process sees the whole entry or none, since it is renamed into place.
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        partial = Path(folder, entry.name)
        kernel.compile_to(str(partial))
        partial.replace(entry)
    return orclink.load(entry)


values, scaled = np.arange(4, dtype="float32"), np.empty(4, "float32")
cached_kernel(Path(sys.argv[1])).scale(values, scaled, 2.5)
print(*scaled)
