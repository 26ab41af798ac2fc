"""The `.npy` and `.npz` files of `pyonednn run`: a model's inputs, and its outputs."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Container, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pyonednn.base.errors import InvalidArguments, printable
from pyonednn.cli.data import Array

if TYPE_CHECKING:
    from pyonednn.onnx import NodeArg

# From the root or a drive, through a parent, or with Windows' separator.
_LEAVES_FOLDER = re.compile(r"^/|^[A-Za-z]:/|(^|/)\.\./|\\")


def read(inputs: Sequence[NodeArg], arguments: Sequence[str]) -> dict[str, Array]:
    """Each argument is `NAME=PATH`, or a path for the next input that has no file."""
    names = [declared.name for declared in inputs]
    paths: dict[str, str] = {}
    unnamed = []
    for argument in arguments:
        name, equals, path = argument.partition("=")
        if not equals or (name not in names and Path(argument).exists()):
            unnamed.append(argument)
        elif name in paths or name not in names:
            raise InvalidArguments(f"{argument}: expected each of the inputs {names} once")
        else:
            paths[name] = path
    if len(arguments) != len(names):
        raise InvalidArguments(f"got {len(arguments)} files for the inputs {names}")
    paths |= zip([name for name in names if name not in paths], unnamed, strict=True)
    return {name: _read_array(paths[name]) for name in names}


def _read_array(path: str) -> Array:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise InvalidArguments(f"{path} is not a .npy file of numbers: {error}") from None


def check_destination(path: Path, outputs: Sequence[str]) -> None:
    """Refuses before the model runs what `save` would refuse after."""
    if path.suffix != ".npz" and not (path.suffix == ".npy" and len(outputs) == 1):
        expected = ".npy or .npz" if len(outputs) == 1 else f".npz for the outputs {outputs}"
        raise InvalidArguments(f"--output: got {path}, expected {expected}")
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidArguments(f"--output: got {path}, expected a file in a folder that exists")


def save(path: Path, outputs: dict[str, Array]) -> list[str]:
    """Returns the key of each output in an `.npz` file, and nothing for an `.npy` file."""
    if path.suffix == ".npy":
        np.save(path, next(iter(outputs.values())))
        return []
    keys = [_key(name, position, outputs) for position, name in enumerate(outputs)]
    # np.savez takes names as keywords, so it has none for an output called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for key, array in zip(keys, outputs.values(), strict=True):
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return keys


def _key(name: str, position: int, names: Container[str]) -> str:
    """A key is a file's path to whoever unpacks the archive, so not every name can be one."""
    if printable(name) == name and not _LEAVES_FOLDER.search(name):
        return name
    key = f"output_{position}"
    while key in names:
        key += "_"
    return key
