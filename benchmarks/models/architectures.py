"""ResNet-50 v1.5, MobileNetV2 and VGG-16, from the image to the 1000 logits."""

import onnx

from benchmarks.models.builder import Builder
from benchmarks.networks import MOBILENET_V2_STAGES, RESNET50_BLOCKS, VGG16_STAGES

CLASSES = 1000
# Trained residual branches add little each, or their sum would grow with the depth.
BRANCH_GAIN = 0.4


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
        for block in range(blocks):
            y = b.relu6(b.conv(x, expansion * x.channels, 1)) if expansion > 1 else x
            y = b.relu6(b.conv(y, y.channels, 3, 1 if block else first_stride, groups=y.channels))
            y = b.conv(y, channels, 1, gain=BRANCH_GAIN if block else 1)
            x = b.node("Add", x, y.name) if block else y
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


NETWORKS = {network.__name__: network for network in (resnet50, mobilenet_v2, vgg16)}
