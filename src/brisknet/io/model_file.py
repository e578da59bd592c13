"""The `.brisk` container: safetensors, with a JSON description, a version and a checksum."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from brisknet.files import write_atomically
from brisknet.io.records import Decoder, Encoder

FORMAT = "brisknet"
FORMAT_VERSION = 1
ROOT = "model"

Rebuilt = TypeVar("Rebuilt")


def checksum(version: int, description: str, tensors: dict[str, np.ndarray]) -> str:
    """Against damage. Whoever can change a file could also forge any stronger, slower hash."""
    digest = xxhash.xxh3_128(f"{version}\n{description}".encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"\n{name} {tensor.dtype.name} {list(tensor.shape)}\n".encode())
        digest.update(np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def write_model_file(
    path: str | os.PathLike[str], content: dict[str, Any], records: Iterable[type]
) -> None:
    encoder = Encoder(records)
    description = json.dumps(encoder.encode(content, ROOT), allow_nan=False)
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "description": description,
        "xxh3_128": checksum(FORMAT_VERSION, description, encoder.tensors),
    }
    write_atomically(Path(path), safetensors.numpy.save(encoder.tensors, metadata))


def read_model_file(
    path: str | os.PathLike[str],
    records: Iterable[type],
    rebuild: Callable[[dict[str, Any]], Rebuilt],
) -> Rebuilt:
    Path(path).open("rb").close()  # for the system's own error, if there is no such file
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if metadata.get("format") != FORMAT:
                raise safetensors.SafetensorError("it has no brisknet header")
            tensors = {name: file.get_tensor(name) for name in names}
        version, description = int(metadata["format_version"]), metadata["description"]
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a brisknet model, or is truncated or damaged: {error}"
        ) from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that "
            "this brisknet reads. Upgrade brisknet."
        )
    if metadata.get("xxh3_128") != checksum(version, description, tensors):
        raise ValueError(f"{path} is damaged or was altered: its checksum does not match.")
    try:
        return rebuild(Decoder(records, tensors).decode(json.loads(description), ROOT))
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{path} does not describe a model that this brisknet knows: {error!r}"
        ) from None
