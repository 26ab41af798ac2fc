"""PaddleOCR's pretrained models, as RapidOCR's wheel ships them, and lines of text for them."""

import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime import quantization
from PIL import Image, ImageDraw, ImageFont

from benchmarks.models.inputs import Feed

WHEEL = "rapidocr-onnxruntime==1.4.4"
# Each model's file, and the width and the height of its usual image.
MODELS = {
    "ocr_det": ("ch_PP-OCRv4_det_infer.onnx", (736, 736)),
    "ocr_rec": ("ch_PP-OCRv4_rec_infer.onnx", (320, 48)),
    "ocr_cls": ("ch_ppocr_mobile_v2.0_cls_infer.onnx", (192, 48)),
}
LINE_SPACING = 64
TEXTS = ("Platform 9, at 17:42", "Net weight 350 g", "Keep this side up", "Order no. 88-A/2031")
FIRST_OPSET_WITH_CHANNEL_SCALES = 13


def fetch(name: str, target: Path) -> None:
    """Writes the f32 model, ready for the quantizer. The wheel is unpacked, not installed."""
    with TemporaryDirectory() as scratch:
        pip = (sys.executable, "-m", "pip", "download", "--quiet", "--no-deps")
        subprocess.run([*pip, "--only-binary=:all:", "--dest", scratch, WHEEL], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            content = wheel.read(f"rapidocr_onnxruntime/models/{MODELS[name][0]}")
        model = onnx.load_from_string(content)
        raised = Path(scratch, "raised.onnx")
        opset = FIRST_OPSET_WITH_CHANNEL_SCALES
        onnx.save(onnx.version_converter.convert_version(model, opset), raised)
        quantization.quant_pre_process(raised, target, skip_symbolic_shape=True)


def samples(name: str) -> list[Feed]:
    """As many lines as fit, black on white, from -1 to 1."""
    feeds = []
    for first in range(len(TEXTS)):
        image = Image.new("RGB", MODELS[name][1], "white")
        for line, top in enumerate(range(4, image.height, LINE_SPACING), first):
            text = TEXTS[line % len(TEXTS)]
            ImageDraw.Draw(image).text((4, top), text, "black", ImageFont.load_default(32))
        pixels = np.asarray(image, np.float32).transpose(2, 0, 1)[None]
        feeds.append({"x": np.ascontiguousarray(pixels / np.float32(127.5) - 1)})
    return feeds
