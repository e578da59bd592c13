"""Folders of PNG and JPEG images, as one array of equal-sized pictures."""

import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from brisknet.threads import available_threads

SUFFIXES = (".png", ".jpg", ".jpeg")
OTHER_PICTURES = (".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp")
FORMATS = ("PNG", "JPEG")
GREY_MODES = ("1", "L", "LA", "I", "I;16")
TURNED_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
MOST_AUTOMATIC_SIDE = 96
DIM_LEVELS = 64  # of 255: 16-bit pictures that use fewer would lose too much as whole numbers
JUNK_FOLDERS = ("__MACOSX", "@eaDir")
TRAINING = re.compile("train(ing)?")
TEST_WORDS = ("test", "testing", "val", "valid", "validation")


class Pictures(NamedTuple):
    X: np.ndarray
    y: np.ndarray | None
    paths: list[Path]


def _visible(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if path.name[0] != "." and path.name not in JUNK_FOLDERS
    )


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES + OTHER_PICTURES and not path.is_dir()


def _images_below(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    ancestors |= {folder.resolve()}
    for path in _visible(folder):
        if _is_image(path):
            yield path
        elif path.is_dir() and path.resolve() not in ancestors:
            yield from _images_below(path, ancestors)


def find_images(
    folder: Path, with_loose: bool = False
) -> tuple[list[Path], list[str | None] | None]:
    """The images, and their labels if any are in sub-folders. Other files are passed over.

    Beside labelled images, those in no sub-folder are left out, or `with_loose` labelled None.
    """
    paths = list(_images_below(folder, frozenset()))
    if others := [path for path in paths if path.suffix.lower() in OTHER_PICTURES]:
        message = f"Only PNG and JPEG are read, so not {len(others)} file(s) such as {others[0]}."
        warnings.warn(message, stacklevel=2)
        paths = [path for path in paths if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise ValueError(f"{folder} holds no PNG or JPEG images.")
    loose = [path for path in paths if path.parent == folder]
    if len(loose) == len(paths):
        return paths, None
    if loose and not with_loose:
        message = (
            f"{len(loose)} image(s) such as {loose[0]} are in no class's folder, and are left out."
        )
        warnings.warn(message, stacklevel=2)
        paths = [path for path in paths if path.parent != folder]
    return paths, [
        None if path.parent == folder else path.relative_to(folder).parts[0] for path in paths
    ]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=FORMATS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"Cannot read the image {path}: {error}") from None


def _is_sideways(image: Image.Image) -> bool:
    # The base method, since PNG's own decodes the whole picture to look for late metadata.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation) in TURNED_SIDEWAYS


def _upright_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return (image.width, image.height) if _is_sideways(image) else (image.height, image.width)


def _pixels(path: Path, size: tuple[int, int]) -> np.ndarray:
    """(height, width) for a grey picture, however it was stored, and else (height, width, 3)."""
    with _opened(path) as image:
        # A JPEG can be decoded at a fraction of its size, which is many times faster.
        image.draft(None, (2 * max(size),) * 2)
        image = ImageOps.exif_transpose(image)
        mode = "L" if image.mode in GREY_MODES else "RGB"
        if image.mode.startswith("I"):
            # Pillow would clip 16 bits to 8 instead of scaling them.
            image, mode = Image.fromarray(np.asarray(image, np.float32) / 257), "F"
        elif image.has_transparency_data:
            image = Image.alpha_composite(
                Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
        pixels = np.asarray(image.convert(mode).resize(size[::-1], Image.Resampling.BILINEAR))
    return (
        pixels[..., 0].copy() if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels
    )


def _each[Result](work: Callable[[Path], Result], paths: list[Path]) -> list[Result]:
    pool = ThreadPoolExecutor(available_threads())
    try:
        return list(pool.map(work, paths))
    finally:
        pool.shutdown(cancel_futures=True)


def _automatic_size(paths: list[Path]) -> tuple[int, int]:
    """The usual size, or else the median, shrunk to at most 96 x 96 pixels' worth."""
    sizes = _each(_upright_size, paths[:: 1 + len(paths) // 1000])
    usual, count = Counter(sizes).most_common(1)[0]
    height, width = usual if 2 * count > len(sizes) else np.median(sizes, axis=0).tolist()
    shrink = min(1.0, MOST_AUTOMATIC_SIDE / math.sqrt(height * width))
    return max(round(height * shrink), 1), max(round(width * shrink), 1)


def load_pixels(paths: list[Path], size: tuple[int, int], channels: int | None) -> np.ndarray:
    """`size` is (height, width). Unless `channels` says, there are 3 if any picture has colour."""
    pictures = _each(lambda path: _pixels(path, size), paths)
    is_colour = any(each.ndim == 3 for each in pictures) if channels is None else channels == 3
    peaks = [each.max() for each in pictures if each.dtype != np.uint8]
    is_dim = bool(peaks) and np.median(peaks) < DIM_LEVELS
    X = np.empty((len(paths), *size, *[3] * is_colour), np.float32 if is_dim else np.uint8)
    for row, pixels in enumerate(pictures):
        if pixels.ndim == 3 and not is_colour:
            pixels = np.asarray(Image.fromarray(pixels).convert("L"))
        pixels = pixels if is_dim or pixels.dtype == np.uint8 else pixels.round()
        X[row] = np.atleast_3d(pixels) if is_colour else pixels
    return X


def _refuse_parts(folder: Path, names: dict[str, str]) -> None:
    """Such as train and test, or seg_train and seg_test. `names` are by their lower case."""
    for name, word in itertools.product(filter(TRAINING.search, names), TEST_WORDS):
        if test := names.get(TRAINING.sub(word, name)):
            raise ValueError(
                f"{names[name]} and {test} in {folder} are parts of the data, not classes. "
                f"Train on {folder / names[name]}, with --test {folder / test}."
            )


def read_images(folder: Path, size: tuple[int, int] | None) -> Pictures:
    paths, labels = find_images(folder)
    _refuse_parts(folder, {each.lower(): each for each in labels or () if each})
    X = load_pixels(paths, size or _automatic_size(paths), None)
    return Pictures(X, None if labels is None else np.array(labels), paths)
