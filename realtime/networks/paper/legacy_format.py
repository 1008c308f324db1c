"""Reading the file format of torch before 1.6, which current releases open only by running code from the file."""

import pickle
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

_HEADER_PICKLE_COUNT = 3  # a magic number, a protocol version and the system's type sizes


def _describe_tensor(storage_key: str, offset: int, shape: Any, strides: Any, *_: Any) -> tuple[Any, ...]:
    return storage_key, offset, shape, strides


_ALLOWED_GLOBALS = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor": _describe_tensor,
    "torch._utils._rebuild_tensor_v2": _describe_tensor,
    "torch.FloatStorage": None,
    "torch.cuda.FloatStorage": None,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of a float32 state dict")
        return _ALLOWED_GLOBALS[f"{module}.{name}"]

    def persistent_load(self, identifier: Any) -> str:
        return identifier[2]  # the storage's key


def read_legacy_state(file: BinaryIO) -> dict[str, Tensor]:
    """Return a little-endian float32 state dict. Raises `pickle.UnpicklingError` for any other kind of object."""
    *_, descriptions, storage_keys = (_RestrictedUnpickler(file).load() for _ in range(_HEADER_PICKLE_COUNT + 2))
    storages = {}
    for key in storage_keys:
        value_count = int.from_bytes(file.read(8), "little")
        storages[key] = torch.tensor(np.frombuffer(file.read(4 * value_count), "<f4"))
    return {
        name: storages[key].as_strided(shape, strides, offset)
        for name, (key, offset, shape, strides) in descriptions.items()
    }
