"""Compiled kernels on disk, so that a machine compiles them once."""

import contextlib
import functools
import hashlib
import os
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from brisknet.files import write_atomically

DIGEST_BYTES = hashlib.sha256().digest_size
SECONDS_OTHER_VERSIONS_STAY = 30 * 24 * 3600
GENERATORS = (
    "formulas",
    "backends",
    "backends/native",
    "backends/native/codegen",
    "backends/native/kernels",
)


def cache_folder() -> Path:
    return Path(os.environ.get("BRISKNET_CACHE") or platformdirs.user_cache_dir("brisknet"))


@functools.cache
def _generator_digest() -> str:
    """Changes with anything that could change the code. Targets are part of the source."""
    digest = hashlib.sha256(f"{llvmlite.__version__} {llvm.get_process_triple()}".encode())
    for folder in GENERATORS:
        for source in sorted(files("brisknet").joinpath(folder).iterdir(), key=str):
            if source.is_file():
                digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def cached_object(label: str, build: Callable[[], bytes]) -> bytes:
    """A missing, damaged or unwritable cache only costs the time to compile."""
    path = cache_folder() / f"{label}-{_generator_digest()}.kernels"

    def checksum(code: bytes) -> bytes:
        # Covering the name too means that a file renamed from another target is not trusted.
        return hashlib.sha256(path.name.encode() + code).digest()

    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:DIGEST_BYTES] == checksum(stored[DIGEST_BYTES:]):
            return stored[DIGEST_BYTES:]
    code = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, checksum(code) + code)
        for other in path.parent.glob(f"{label}-*.kernels"):
            # Another version may still be in use, and then only has to compile again.
            if time.time() - other.stat().st_mtime > SECONDS_OTHER_VERSIONS_STAY:
                other.unlink()
    return code
