"""Python values as JSON plus named tensors, and back, making only the classes that are listed.

JSON's own types stand for themselves. Anything else is an object with one key that names its
kind. An object that occurs twice is written once, so that sharing survives.
"""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

TENSOR_KINDS = "biuf"
LISTED_KINDS = "OUMm"


def _fields(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return dict(record._asdict() if hasattr(record, "_asdict") else record.__getstate__())


class Encoder:
    def __init__(self, records: Iterable[type]) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self._records = set(records)
        self._seen: dict[int, tuple[Any, str]] = {}

    def encode(self, value: Any, path: str) -> Any:
        """`path` says where the value is. It names tensors and shared objects."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if id(value) in self._seen:
            return {"same_as": self._seen[id(value)][1]}
        self._seen[id(value)] = (value, path)  # holding the value keeps its id from being reused
        return self._composite(value, path)

    def _composite(self, value: Any, path: str) -> Any:
        if type(value) in self._records:
            fields = {
                name: self.encode(each, f"{path}.{name}") for name, each in _fields(value).items()
            }
            return {type(value).__name__: fields}
        if isinstance(value, list | tuple | range):
            items = [self.encode(each, f"{path}.{index}") for index, each in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            if all(isinstance(key, str) for key in value):
                return {
                    "dict": {key: self.encode(each, f"{path}.{key}") for key, each in value.items()}
                }
            return {"pairs": self.encode(list(value.items()), path)}
        if isinstance(value, np.random.RandomState):
            return {"random": self.encode(value.get_state(legacy=False), path)}
        if (
            isinstance(value, np.ndarray)
            and value.dtype.kind in TENSOR_KINDS
            and value.itemsize <= 8
        ):
            self.tensors[path] = np.ascontiguousarray(value)
            return {"tensor": path}
        if isinstance(value, np.ndarray) and value.dtype.kind in LISTED_KINDS:
            items = (value.astype(np.int64) if value.dtype.kind in "Mm" else value).tolist()
            dtype = "U" if value.dtype.kind == "U" else value.dtype.str
            return {"array": {"dtype": dtype, "items": self.encode(items, path)}}
        raise ValueError(f"A model file cannot hold {path}, which is a {type(value).__name__}.")


class Decoder:
    def __init__(self, records: Iterable[type], tensors: dict[str, np.ndarray]) -> None:
        self._records = {record.__name__: record for record in records}
        self._tensors = tensors
        self._seen: dict[str, Any] = {}

    def decode(self, value: Any, path: str) -> Any:
        if isinstance(value, list):
            self._seen[path] = [self.decode(each, f"{path}.{i}") for i, each in enumerate(value)]
        elif isinstance(value, dict):
            ((kind, content),) = value.items()
            self._seen[path] = self._composite(kind, content, path)
        else:
            return value
        return self._seen[path]

    def _composite(self, kind: str, content: Any, path: str) -> Any:
        match kind:
            case "float":
                return float(content)
            case "same_as":
                return self._seen[content]
            case "tensor":
                return self._tensors[content]
            case "tuple":
                return tuple(self.decode(content, path))
            case "pairs":
                return dict(self.decode(content, path))
            case "array":
                dtype = np.dtype(content["dtype"])
                if dtype.kind not in LISTED_KINDS or dtype.itemsize > 8:
                    raise ValueError(f"an array of {dtype}")
                return np.array(self.decode(content["items"], path), dtype)
            case "random":
                return _generator(self.decode(content, path))
        fields = {name: self.decode(each, f"{path}.{name}") for name, each in content.items()}
        if kind == "dict":
            return fields
        record: Any = self._records[kind]
        if not hasattr(record, "__setstate__"):
            return record(**fields)
        made = record.__new__(record)
        made.__setstate__(fields)
        return made


def _generator(state: dict[str, Any]) -> np.random.RandomState:
    sources = {
        name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "SFC64")
    }
    # NumPy trusts this position as an index into the key.
    if not 0 <= state["state"].get("pos", 0) <= 624:
        raise ValueError("a random generator in an impossible state")
    generator = np.random.RandomState(sources[state["bit_generator"]](0))
    generator.set_state(state)
    return generator
