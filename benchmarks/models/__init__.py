"""Whole networks as files, with seeded weights. Each is built once and kept in a cache."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.models.inputs import Feed, images

# Both report their use unless they find this when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# PyTorch would say in each process that its quantized tensors are deprecated.
os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"

CALIBRATING_IMAGES = 8


class Files(NamedTuple):
    f32: Path
    int8: Path


def files(name: str) -> Files:
    """A network of `architectures.NETWORKS`, under $BENCHMARK_MODELS, else build/models."""
    cache = Path(os.environ.get("BENCHMARK_MODELS", "build/models"))
    f32 = _cached(cache / f"{name}-f32.onnx", functools.partial(_build, name))
    calibrate = functools.partial(quantize, f32, images(CALIBRATING_IMAGES, seed=0))
    return Files(f32, _cached(cache / f"{name}-int8.onnx", calibrate))


def as_torchscript(int8: Path, engine: str) -> Path:
    """The same network for one of PyTorch's quantized engines, beside the ONNX file."""
    path = int8.with_name(f"{int8.stem}-{engine}.pt")
    return _cached(path, functools.partial(_convert, int8, engine))


def _cached(path: Path, write: Callable[[Path], None]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted build must not leave half a file in the cache.
        with TemporaryDirectory(dir=path.parent) as scratch:
            write(built := Path(scratch, path.name))
            built.replace(path)
    return path


# These import their libraries late, so that a process whose memory is measured holds one only.


def _build(name: str, target: Path) -> None:
    import onnx

    from benchmarks.models.architectures import NETWORKS

    onnx.save(NETWORKS[name](), target)


def _convert(int8: Path, engine: str, target: Path) -> None:
    from benchmarks.models import torchscript

    torchscript.convert(int8, engine, target)


def quantize(f32: Path, feeds: Sequence[Feed], target: Path) -> None:
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(feeds)

        def get_next(self) -> Feed | None:
            return next(self.remaining, None)

    quantization.quantize_static(
        f32,
        target,
        Calibration(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
