"""The `.brisk` container: safetensors, with a JSON description, a version and a checksum."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import xxhash

from brisknet.files import replacing
from brisknet.io.records import Decoder, Encoder

FORMAT = "brisknet"
FORMAT_VERSION = 1
ROOT = "model"


def _stored(tensor: np.ndarray) -> memoryview:
    return np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).data


def checksum(version: int, description: str, tensors: dict[str, np.ndarray]) -> str:
    """Against damage. Whoever can change a file could also forge any stronger, slower hash."""
    digest = xxhash.xxh3_128(f"{version}\n{description}".encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"\n{name} {tensor.dtype.name} {list(tensor.shape)}\n".encode())
        digest.update(_stored(tensor))
    return digest.hexdigest()


def _write_safetensors(
    file: IO[bytes], tensors: dict[str, np.ndarray], metadata: dict[str, str]
) -> None:
    """The library would first copy the whole file in memory, which takes longer than writing it."""
    widest_first = sorted(tensors.items(), key=lambda item: -item[1].itemsize)  # so all are aligned
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, tensor in widest_first:
        kind, start, end = tensor.dtype.kind, end, end + tensor.nbytes
        dtype = "BOOL" if kind == "b" else f"{kind.upper()}{8 * tensor.itemsize}"
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    file.writelines(_stored(tensor) for _, tensor in widest_first)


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
    with replacing(Path(path)) as file:
        _write_safetensors(file, encoder.tensors, metadata)


def read_model_file[Rebuilt](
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
