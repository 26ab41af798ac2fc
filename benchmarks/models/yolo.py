"""YOLOv8n, from the image to each cell's box and its 80 scores."""

import numpy as np
import onnx

from benchmarks.models.builder import BRANCH_GAIN, Builder, Tensor

SIDE = 640
CLASSES = 80
STRIDES = (8, 16, 32)
# Each of a box's four distances is a distribution over this many cells.
BINS = 16


def yolov8n() -> onnx.ModelProto:
    b = Builder(SIDE)
    x, levels = b.swish(b.conv(b.image, 16, 3, 2)), []
    for channels, depth in ((32, 1), (64, 2), (128, 2), (256, 1)):
        x = _cross_stage(b, b.swish(b.conv(x, channels, 3, 2)), channels, depth, residual=True)
        levels.append(x)
    fine, middle, coarse = levels[1], levels[2], _pyramid(b, x)

    middle = _cross_stage(b, b.concat([b.upsample(coarse), middle]), 128)
    fine = _cross_stage(b, b.concat([b.upsample(middle), fine]), 64)
    middle = _cross_stage(b, b.concat([b.swish(b.conv(fine, 64, 3, 2)), middle]), 128)
    coarse = _cross_stage(b, b.concat([b.swish(b.conv(middle, 128, 3, 2)), coarse]), 256)

    cells = b.concat([_head(b, level) for level in (fine, middle, coarse)], axis=2)
    distances, scores = b.split(cells, (4 * BINS, CLASSES))
    detections = b.concat([_boxes(b, distances), b.node("Sigmoid", scores)])
    return b.model("yolov8n", detections, sum((SIDE // stride) ** 2 for stride in STRIDES))


def _cross_stage(
    b: Builder, x: Tensor, channels: int, depth: int = 1, *, residual: bool = False
) -> Tensor:
    half = channels // 2
    parts = b.split(b.swish(b.conv(x, channels, 1)), (half, half))
    for _ in range(depth):
        y = b.swish(b.conv(parts[-1], half, 3))
        if residual:
            y = b.node("Add", parts[-1], b.swish(b.conv(y, half, 3, gain=BRANCH_GAIN)).name)
        else:
            y = b.swish(b.conv(y, half, 3))
        parts.append(y)
    return b.swish(b.conv(b.concat(parts), channels, 1))


def _pyramid(b: Builder, x: Tensor) -> Tensor:
    parts = [b.swish(b.conv(x, x.channels // 2, 1))]
    for _ in range(3):
        parts.append(b.max_pool(parts[-1], kernel=5, padding=2, stride=1))
    return b.swish(b.conv(b.concat(parts), x.channels, 1))


def _head(b: Builder, x: Tensor) -> Tensor:
    def branch(channels: int) -> Tensor:
        y = b.swish(b.conv(x, channels, 3))
        return b.conv(b.swish(b.conv(y, channels, 3)), channels, 1)

    both = b.concat([branch(4 * BINS), branch(CLASSES)])
    return b.reshape(both, both.channels, -1)


def _boxes(b: Builder, distances: Tensor) -> Tensor:
    """Centres and sizes, as shares of the side. In pixels, they would drown the int8 scores."""
    bins = b.node("Transpose", b.reshape(distances, 4, BINS, -1), perm=[0, 2, 1, 3])
    expectation = b.constant(np.arange(BINS).reshape(1, BINS, 1, 1))
    means = b.node("Conv", b.node("Softmax", bins, axis=1), expectation)
    before, after = b.split(b.reshape(means, 4, -1), (2, 2))

    grids = [np.indices((SIDE // stride,) * 2)[::-1].reshape(2, -1) + 0.5 for stride in STRIDES]
    anchors = Tensor(b.constant(np.hstack(grids)[None]), 2)
    low, high = b.node("Sub", anchors, before.name), b.node("Add", anchors, after.name)
    centres = b.node("Div", b.node("Add", low, high.name), b.constant(2))
    cell_sizes = np.repeat(np.divide(STRIDES, SIDE), [grid.shape[1] for grid in grids])
    boxes = b.concat([centres, b.node("Sub", high, low.name)])
    return b.node("Mul", boxes, b.constant(cell_sizes))
