"""Reads a page with RapidOCR, a package that was written for ONNX Runtime and runs unchanged.

    pip install onnx rapidocr-onnxruntime
    python examples/read_page.py [IMAGE]

It reads the page on pyonednn and on ONNX Runtime, and fails unless the texts are the same. Without
an image, it draws one. The package holds PaddleOCR's three models, and needs Python 3.12 or older.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import pyonednn.ort

LINES = (
    "Harbour Road Bakery",
    "Order 4172, collected on 12 March",
    "2 rye loaves at 3.80 each",
    "6 cinnamon buns at 1.45 each",
    "Total to pay: 16.30",
    "We open at seven, except on Sundays.",
)


def draw_page(path: Path) -> Path:
    page, font = Image.new("RGB", (800, 70 * len(LINES) + 60), "white"), ImageFont.load_default(34)
    for row, line in enumerate(LINES):
        ImageDraw.Draw(page).text((50, 40 + 70 * row), line, "black", font)
    page.save(path)
    return path


def read(image: Path, on_pyonednn: bool) -> list[str]:
    if on_pyonednn:
        sys.modules["onnxruntime"] = pyonednn.ort  # This line is the whole migration.
    from rapidocr_onnxruntime import RapidOCR

    found, _ = RapidOCR()(image)
    return [text for _, text, _ in found or ()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", nargs="?", type=Path)
    image = parser.parse_args().image
    # A process imports the package only once, so ONNX Runtime gets one of its own.
    other = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with other, tempfile.TemporaryDirectory() as folder:
        image = image or draw_page(Path(folder, "page.png"))
        theirs = other.submit(read, image, on_pyonednn=False).result()
        ours = read(image, on_pyonednn=True)
    print(*ours, sep="\n")
    if ours != theirs:
        sys.exit("\n".join(["\nONNX Runtime reads otherwise:", *theirs]))
    print(f"\nONNX Runtime reads the same {len(ours)} lines.")


if __name__ == "__main__":
    main()
