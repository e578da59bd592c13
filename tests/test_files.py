"""Reading IDX files, archives and images."""

import gzip

import numpy as np
import pytest
import sklearn.datasets
from PIL import Image

from brisknet import datasets
from brisknet.io.idx import read_idx, read_idx_folder
from brisknet.io.npz import read_npz
from helpers import idx_bytes, write_idx_pair


def test_the_rings_follow_their_definition():
    X, y = datasets.make_rings()
    radii = np.hypot(*X.T)
    assert np.bincount(y).tolist() == [100, 100]
    assert radii[:100].max() < 1 and radii[100:].min() > 1.5 and radii.max() < 3
    assert radii[0] == pytest.approx(np.random.RandomState(42).uniform())


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_folders(suffix, tmp_path, rng):
    X, y = rng.integers(256, size=(7, 4, 5), dtype=np.uint8), np.arange(7)
    write_idx_pair(tmp_path, "t10k", X[5:], y[5:], suffix)
    (tmp_path / "._train-images-idx3-ubyte").write_text("left by macOS")
    (lone, _), test = read_idx_folder(tmp_path)
    assert (len(lone), test) == (2, None)
    with pytest.raises(ValueError, match="both train and t10k"):
        datasets.load_mnist(tmp_path)
    write_idx_pair(tmp_path, "train", X[:5], y[:5], suffix)
    for found, expected in zip(
        datasets.load_fashion_mnist(tmp_path), (X[:5], y[:5], X[5:], y[5:]), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
    (tmp_path / f"train-labels-idx1-ubyte{suffix}").unlink()
    with pytest.raises(ValueError, match="no labels file"):
        read_idx_folder(tmp_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "does not start"),
        (lambda content: content[:6], "cut short"),
        (lambda content: content[:-1], "only 5"),
        (lambda content: content + b"x", "has more"),
        (lambda content: content[:4] + b"\xff" * 8, "promises 18,446"),
        (lambda content: gzip.compress(content)[:-12], "Cannot read"),
    ],
)
def test_a_damaged_idx_file_is_named(spoil, message, tmp_path):
    (tmp_path / "bad").write_bytes(spoil(idx_bytes(np.zeros((2, 3)))))
    with pytest.raises(ValueError, match=f"(?=.*bad).*{message}"):
        read_idx(tmp_path / "bad")


def test_without_a_folder_the_data_comes_from_openml(monkeypatch):
    def fetch(name, **_):
        assert name == "mnist_784"
        return np.broadcast_to(255.0, (70_000, 784)), np.full(70_000, "7", object)

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch)
    X, y, X_test, y_test = datasets.load_mnist()
    assert (X.shape, X_test.shape, X.dtype, y[0], y_test[-1]) == (
        (60_000, 28, 28),
        (10_000, 28, 28),
        np.uint8,
        7,
        7,
    )


@pytest.mark.parametrize(
    "names",
    [("X", "y"), ("x_train", "y_train"), ("train_images", "train_labels"), ("arr_0", "arr_1")],
)
def test_archives_with_the_usual_names(names, tmp_path):
    np.savez(
        tmp_path / "a.npz", **dict(zip(names, (np.eye(3), [[b"a"], [b"b"], [b"c"]]), strict=True))
    )
    (X, y), test = read_npz(tmp_path / "a.npz")
    assert (X.shape, y.tolist(), test) == ((3, 3), ["a", "b", "c"], None)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"foo": [1]}, r"has \['foo'\]"),
        ({"X": np.eye(3), "y": [1, 2]}, r"\(3, 3\) and \(2,\)"),
        ({"X": np.eye(2), "y": np.array([{}, {}])}, "not of objects"),
    ],
)
def test_a_bad_archive_is_explained(arrays, message, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_npz(tmp_path / "a.npz")


def ramp(height=12, width=20):
    return np.add.outer(np.linspace(0, 170, height), np.linspace(0, 80, width)).astype(np.uint8)


def test_one_picture_saved_in_many_ways_loads_alike(tmp_path):
    grey = Image.fromarray(ramp())
    for mode in ("L", "LA", "RGB", "RGBA", "P"):
        grey.convert(mode).save(tmp_path / f"{mode}.png")
    grey.convert("CMYK").save(tmp_path / "cmyk.jpeg", quality=98)
    Image.fromarray(ramp().astype(np.uint16) * 257).save(tmp_path / "deep.PNG")
    Image.fromarray(ramp(1800, 3000)).save(tmp_path / "photo.JPG")
    exif = Image.Exif()
    exif[0x0112] = 6
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.jpg", exif=exif, quality=98)
    X, y, paths = datasets.load_images(tmp_path)
    assert (X.shape, X.dtype, y, len(paths)) == ((9, 12, 20), np.uint8, None, 9)
    for picture, path in zip(X, paths, strict=True):
        np.testing.assert_allclose(
            picture.astype(int),
            ramp(),
            atol=0 if path.suffix.lower() == ".png" else 11,
            err_msg=path.name,
        )


def test_dim_pictures_of_16_bits_keep_their_levels(tmp_path):
    levels = np.arange(120, dtype=np.uint16).reshape(10, 12)
    Image.fromarray(levels).save(tmp_path / "dim.png")
    np.testing.assert_allclose(datasets.load_images(tmp_path)[0][0], levels / 257, rtol=1e-6)


def test_labels_colour_transparency_and_strays(tmp_path):
    for folder in ("cats/2020", "dogs", ".thumbnails", "__MACOSX", "empty"):
        (tmp_path / folder).mkdir(parents=True)
    Image.new("RGBA", (5, 9), (9, 9, 9, 0)).save(tmp_path / "cats/2020/a.png")
    Image.new("RGB", (400, 300), (200, 0, 0)).save(tmp_path / "dogs/b.png")
    for stray in (
        ".thumbnails/c.png",
        "__MACOSX/d.png",
        "dogs/._b.png",
        "dogs/Thumbs.db",
        "README.txt",
    ):
        (tmp_path / stray).write_text("not a picture")
    (tmp_path / "dogs/loop").symlink_to(tmp_path)
    X, y, _ = datasets.load_images(tmp_path, size=(4, 6))
    assert (X.shape, y.tolist()) == ((2, 4, 6, 3), ["cats", "dogs"])
    assert X[:, 0, 0].tolist() == [[255, 255, 255], [200, 0, 0]]
    (tmp_path / "dogs/e.heic").touch()
    with pytest.warns(UserWarning, match=r"e\.heic"):
        datasets.load_images(tmp_path)
    (tmp_path / "dogs/e.heic").unlink()
    Image.new("L", (5, 5)).save(tmp_path / "cover.png")
    with pytest.warns(UserWarning, match=r"cover\.png"):
        assert np.prod(datasets.load_images(tmp_path)[0].shape[1:3]) == pytest.approx(
            96 * 96, rel=0.02
        )


@pytest.mark.parametrize("keep", [0, 60])
def test_an_unreadable_image_is_named(keep, tmp_path):
    with pytest.raises(ValueError, match="no PNG or JPEG"):
        datasets.load_images(tmp_path)
    path = tmp_path / "broken.png"
    Image.fromarray(ramp(50, 50)).save(path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match=r"broken\.png"):
        datasets.load_images(tmp_path)
