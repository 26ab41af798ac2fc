"""Whole networks as files, most with seeded weights. Each is built once and kept in a cache."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.models.inputs import Feed, images

# Both report their use unless they find this when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# PyTorch would say in each process that its quantized tensors are deprecated.
os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"

CALIBRATING_IMAGES = 8
_VISION = ("efficientnet_b0", "mobilenet_v3", "ocr_cls", "ocr_det", "ocr_rec", "unet", "yolov8n")
VISION = tuple(f"{network}-qdq" for network in _VISION)
VISION_IN_F32 = tuple(f"{network}-f32" for network in _VISION)
DEPLOYED = (*VISION, "mobilenet_v2-qdq", "resnet50-qdq")
TRANSFORMERS = (
    "minilm-quantized",
    "distilbert-dynamic",
    "vit-dynamic",
    "whisper_encoder-dynamic",
    "minilm-f32",
    "whisper_encoder-f32",
)


class Files(NamedTuple):
    f32: Path
    int8: Path


def files(name: str) -> Files:
    """A network of `architectures.NETWORKS`."""
    f32 = _cached(_cache() / f"{name}-f32.onnx", functools.partial(_build, name))
    return Files(f32, _cached(_cache() / f"{name}-int8.onnx", functools.partial(_calibrate, f32)))


def deployed(name: str) -> Path:
    """NETWORK-qdq or NETWORK-f32. Where its dims are open, a sample feed lies beside it."""
    network, _, form = name.rpartition("-")
    if not network.startswith("ocr_"):
        return files(network).f32 if form == "f32" else files(network).int8
    from benchmarks.models import ocr

    feeds = ocr.samples(network)
    f32 = _cached(_cache() / f"{network}-f32.onnx", functools.partial(ocr.fetch, network))
    _cached(_cache() / f"{name}.npz", lambda path: np.savez(path, x=feeds[0]["x"]))
    return _cached(_cache() / f"{name}.onnx", functools.partial(quantize, f32, feeds))


def transformer(name: str) -> Path:
    """A model of `TRANSFORMERS`, with a sample feed and the f32 model beside it."""
    from benchmarks.models.pretrained import MODELS

    network, _, form = name.rpartition("-")
    source = MODELS[network]
    f32 = _cached(_cache() / f"{network}-f32.onnx", source.export)
    _cached(_cache() / f"{name}.npz", lambda path: np.savez(path, **source.feed()))  # type: ignore[arg-type]
    if form == "quantized":  # The publisher's own file.
        write = functools.partial(source.download, "model_quantized")
    else:
        write = functools.partial(_quantize_dynamically, f32)
    return _cached(_cache() / f"{name}.onnx", write)


def find(
    folder: Path | None, names: Sequence[str], build: Callable[[str], Path]
) -> dict[str, Callable[[], Path]]:
    """By name, the files in `folder`, or else ours, each built only when it is asked for."""
    if folder is None:
        return {name: functools.partial(build, name) for name in names}
    if not (paths := sorted(folder.glob("*.onnx"))):
        raise FileNotFoundError(f"there is no .onnx file in {folder}")
    return {path.stem: path.resolve for path in paths}


def as_torchscript(int8: Path, engine: str) -> Path:
    """The same network for one of PyTorch's quantized engines, beside the ONNX file."""
    path = int8.with_name(f"{int8.stem}-{engine}.pt")
    return _cached(path, functools.partial(_convert, int8, engine))


def _cache() -> Path:
    return Path(os.environ.get("BENCHMARK_MODELS", "build/models"))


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


def _calibrate(f32: Path, target: Path) -> None:
    import onnx

    side = onnx.load(f32).graph.input[0].type.tensor_type.shape.dim[-1].dim_value
    quantize(f32, images(CALIBRATING_IMAGES, seed=0, side=side), target)


def _convert(int8: Path, engine: str, target: Path) -> None:
    from benchmarks.models import torchscript

    torchscript.convert(int8, engine, target)


def _quantize_dynamically(f32: Path, target: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(f32, target, op_types_to_quantize=["MatMul", "Gather"])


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
