"""IDX files, the format of MNIST and Fashion-MNIST, gzipped or not."""

import gzip
import math
import re
import zlib
from pathlib import Path
from typing import IO

import numpy as np

DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
GZIP_MAGIC = b"\x1f\x8b"
READ_BYTES = 2**24
NAME = re.compile(r"(?P<set>.*?)[-_.]?(?P<role>images|labels)[-_.]idx\d[-_.a-z]*", re.IGNORECASE)
TEST_SET = re.compile(r"t10k|test", re.IGNORECASE)

type Pair = tuple[np.ndarray, np.ndarray]


def _parse(file: IO[bytes] | gzip.GzipFile) -> np.ndarray:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in DTYPES or not magic[3]:
        raise ValueError("it does not start as an IDX file does")
    sizes = file.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise ValueError("its header is cut short")
    shape, dtype = np.frombuffer(sizes, ">u4").tolist(), np.dtype(DTYPES[magic[2]])
    promised = math.prod(shape) * dtype.itemsize
    # In pieces, so that a false header cannot claim memory that the file does not fill.
    content = bytearray()
    while len(content) <= promised and (piece := file.read(READ_BYTES)):
        content += piece
    if len(content) != promised:
        found = "more" if len(content) > promised else f"only {len(content):,}"
        raise ValueError(f"its header promises {promised:,} bytes, but it has {found}")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def read_idx(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        # By content, since browsers unpack downloads and keep the ".gz".
        is_zipped = file.peek(2)[:2] == GZIP_MAGIC
        try:
            return _parse(gzip.GzipFile(fileobj=file) if is_zipped else file)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"Cannot read {path}: {error}.") from None


def find_idx_files(folder: Path) -> dict[str, dict[str, Path]]:
    """The paths of "images" and "labels" by set, for names like train-images-idx3-ubyte.gz."""
    sets: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        match = NAME.fullmatch(path.name)
        if match and path.is_file() and not path.name.startswith("."):
            sets.setdefault(match["set"].lower(), {}).setdefault(match["role"].lower(), path)
    return sets


def _read_pair(paths: dict[str, Path]) -> Pair:
    if len(paths) < 2:
        ((role, path),) = paths.items()
        raise ValueError(
            f"{path} has no {'labels' if role == 'images' else 'images'} file beside it."
        )
    images, labels = read_idx(paths["images"]), read_idx(paths["labels"])
    if labels.shape != images.shape[:1]:
        raise ValueError(
            f"{paths['images']} has {len(images)} images, but the labels in {paths['labels']} "
            f"have shape {labels.shape}."
        )
    return images, labels.astype(np.int64) if labels.dtype.kind in "iu" else labels


def _sets_in(folder: Path) -> list[dict[str, Path]]:
    """The training set and the test set. A lone set is just data, whatever its name."""
    sets = find_idx_files(folder)
    if len(sets) == 1:
        return [*sets.values()]
    tests = [name for name in sets if TEST_SET.search(name)]
    if len(sets) != 2 or len(tests) != 1:
        raise ValueError(
            f"{folder} should hold one pair of IDX files, such as train-images-idx3-ubyte and "
            f"train-labels-idx1-ubyte, or that and a t10k pair. It has {sorted(sets) or 'none'}."
        )
    test = sets.pop(tests[0])
    return [*sets.values(), test]


def read_idx_folder(folder: Path) -> tuple[Pair, Pair | None]:
    train, *test = map(_read_pair, _sets_in(folder))
    return train, test[0] if test else None


def read_idx_test_set(folder: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Or else the lone set. Prediction needs no labels."""
    paths = _sets_in(folder)[-1]
    return (read_idx(paths["images"]), None) if paths.keys() == {"images"} else _read_pair(paths)
