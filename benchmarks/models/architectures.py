"""Classifiers, from the image to the 1000 logits, and a U-Net."""

from collections.abc import Callable

import onnx

from benchmarks.models.builder import BRANCH_GAIN, Builder, Tensor
from benchmarks.models.yolo import yolov8n
from benchmarks.networks import MOBILENET_V2_STAGES, RESNET50_BLOCKS, VGG16_STAGES

CLASSES = 1000
# Each stage's expansion, channels, blocks, first stride and kernel.
EFFICIENTNET_B0_STAGES = (
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
)
# Each block's expanded channels, channels, stride, kernel, and the channels of its gate if any.
MOBILENET_V3_BLOCKS = (
    (16, 16, 1, 3, 0),
    (64, 24, 2, 3, 0),
    (72, 24, 1, 3, 0),
    (72, 40, 2, 5, 24),
    *[(120, 40, 1, 5, 32)] * 2,
    (240, 80, 2, 3, 0),
    (200, 80, 1, 3, 0),
    *[(184, 80, 1, 3, 0)] * 2,
    (480, 112, 1, 3, 120),
    (672, 112, 1, 3, 168),
    (672, 160, 2, 5, 168),
    *[(960, 160, 1, 5, 240)] * 2,
)
FIRST_HARDSWISH_CHANNELS = 80
UNET_SIDE, UNET_CLASSES, UNET_WIDTHS = 256, 4, (32, 64, 128, 256, 512)

Activation = Callable[[Tensor], Tensor]


def resnet50() -> onnx.ModelProto:
    b = Builder()
    x = b.max_pool(b.relu(b.conv(b.image, 64, 7, 2)), kernel=3, padding=1)
    for stage, blocks in enumerate(RESNET50_BLOCKS):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            y = b.relu(b.conv(x, width, 1))
            y = b.relu(b.conv(y, width, 3, stride))
            y = b.conv(y, 4 * width, 1, gain=BRANCH_GAIN)
            shortcut = b.conv(x, 4 * width, 1, stride, gain=1) if block == 0 else x
            x = b.relu(b.node("Add", y, shortcut.name))
    features = b.flatten(b.node("GlobalAveragePool", x))
    return b.model("resnet50", b.dense(features, CLASSES))


def mobilenet_v2() -> onnx.ModelProto:
    b = Builder()
    x = b.relu6(b.conv(b.image, 32, 3, 2))
    for expansion, channels, blocks, first_stride in MOBILENET_V2_STAGES:
        for stride in (first_stride, *[1] * (blocks - 1)):
            y = _expanded(b, x, expansion * x.channels, 3, stride, b.relu6)
            x = _projected(b, x, y, channels, stride)
    features = b.flatten(b.node("GlobalAveragePool", b.relu6(b.conv(x, 1280, 1))))
    return b.model("mobilenet_v2", b.dense(features, CLASSES))


def vgg16() -> onnx.ModelProto:
    b = Builder()
    x = b.image
    for channels, layers in VGG16_STAGES:
        for _ in range(layers):
            x = b.relu(b.conv(x, channels, 3))
        x = b.max_pool(x, kernel=2, padding=0)
    x = b.flatten(x, pixels=7 * 7)
    for _ in range(2):
        x = b.relu(b.dense(x, 4096))
    return b.model("vgg16", b.dense(x, CLASSES))


def mobilenet_v3() -> onnx.ModelProto:
    b = Builder()
    x = b.hardswish(b.conv(b.image, 16, 3, 2))
    for wide, channels, stride, kernel, squeezed in MOBILENET_V3_BLOCKS:
        activate = b.hardswish if channels >= FIRST_HARDSWISH_CHANNELS else b.relu
        y = _expanded(b, x, wide, kernel, stride, activate)
        if squeezed:
            gate = b.node("HardSigmoid", _excitation(b, y, squeezed, b.relu), alpha=1 / 6)
            y = b.node("Mul", y, gate.name)
        x = _projected(b, x, y, channels, stride)
    features = b.flatten(b.node("GlobalAveragePool", b.hardswish(b.conv(x, 960, 1))))
    return b.model("mobilenet_v3", b.dense(b.hardswish(b.dense(features, 1280)), CLASSES))


def efficientnet_b0() -> onnx.ModelProto:
    b = Builder()
    x = b.swish(b.conv(b.image, 32, 3, 2))
    for expansion, channels, blocks, first_stride, kernel in EFFICIENTNET_B0_STAGES:
        for stride in (first_stride, *[1] * (blocks - 1)):
            y = _expanded(b, x, expansion * x.channels, kernel, stride, b.swish)
            gate = b.node("Sigmoid", _excitation(b, y, x.channels // 4, b.swish))
            x = _projected(b, x, b.node("Mul", y, gate.name), channels, stride)
    features = b.flatten(b.node("GlobalAveragePool", b.swish(b.conv(x, 1280, 1))))
    return b.model("efficientnet_b0", b.dense(features, CLASSES))


def unet() -> onnx.ModelProto:
    b = Builder(UNET_SIDE)

    def level(x: Tensor, widths: tuple[int, ...]) -> Tensor:
        width, *deeper = widths
        x = b.relu(b.conv(b.relu(b.conv(x, width, 3)), width, 3))
        if not deeper:
            return x
        coarse = level(b.max_pool(x, kernel=2, padding=0), tuple(deeper))
        return level(b.concat([x, b.doubled(coarse, width)]), (width,))

    scores = b.conv(level(b.image, UNET_WIDTHS), UNET_CLASSES, 1)
    return b.model("unet", scores, UNET_SIDE, UNET_SIDE)


def _expanded(
    b: Builder, x: Tensor, wide: int, kernel: int, stride: int, activate: Activation
) -> Tensor:
    y = activate(b.conv(x, wide, 1)) if wide > x.channels else x
    return activate(b.conv(y, wide, kernel, stride, groups=wide))


def _excitation(b: Builder, x: Tensor, squeezed: int, activate: Activation) -> Tensor:
    return b.conv(activate(b.conv(b.node("GlobalAveragePool", x), squeezed, 1)), x.channels, 1)


def _projected(b: Builder, x: Tensor, expanded: Tensor, channels: int, stride: int) -> Tensor:
    if stride > 1 or channels != x.channels:
        return b.conv(expanded, channels, 1, gain=1)
    return b.node("Add", x, b.conv(expanded, channels, 1, gain=BRANCH_GAIN).name)


NETWORKS = {
    network.__name__: network
    for network in (resnet50, mobilenet_v2, vgg16, mobilenet_v3, efficientnet_b0, unet, yolov8n)
}
