"""The convolution layers of well-known networks, each with how often the network runs it."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.layer import Layer, TransposedLayer, conv

RESNET50_BLOCKS = (3, 4, 6, 3)
# Output channels and layers.
VGG16_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
# Expansion, output channels, blocks, and the first block's stride.
MOBILENET_V2_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _bottleneck_network(first_width: int, groups: int = 1) -> Iterator[Layer]:
    """ResNet-50 v1.5 and ResNeXt-50, which both stride in the 3x3 layer."""
    yield conv(3, 64, 224, 7, 2)
    channels, size = 64, 56
    for stage, blocks in enumerate(RESNET50_BLOCKS):
        width, out = first_width << stage, 256 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            yield conv(channels, width, size, 1)
            yield conv(width, width, size, 3, stride, groups=groups)
            yield conv(width, out, size // stride, 1)
            if block == 0:
                yield conv(channels, out, size, 1, stride)
            channels, size = out, size // stride


def _vgg16() -> Iterator[Layer]:
    channels, size = 3, 224
    for out, layers in VGG16_STAGES:
        for _ in range(layers):
            yield conv(channels, out, size, 3)
            channels = out
        size //= 2


def _mobilenet_v2_depthwise() -> Iterator[Layer]:
    channels, size = 32, 112
    for expansion, out, blocks, first_stride in MOBILENET_V2_STAGES:
        for stride in (first_stride, *[1] * (blocks - 1)):
            width = expansion * channels
            yield conv(width, width, size, 3, stride, groups=width)
            channels, size = out, size // stride


RESNET50 = Counter(_bottleneck_network(64))
RESNET50_POINTWISE = {layer: n for layer, n in RESNET50.items() if layer.kernel == (1, 1)}
VGG16 = Counter(list(_vgg16())[1:])  # without its first layer
MOBILENET_V2_DEPTHWISE = Counter(_mobilenet_v2_depthwise())
RESNEXT50_GROUPED = Counter(
    layer for layer in _bottleneck_network(128, groups=32) if layer.groups > 1
)

# The rest are samples in the style of each network, not whole networks; each layer counts once.

SPEECH_1D = Counter(
    [
        # wav2vec 2.0's feature encoder, on one second of sound
        conv(1, 512, (16000,), 10, 5, padding=0),
        conv(512, 512, (1599,), 3, 2, padding=0),
        conv(512, 512, (199,), 2, 2, padding=0),
        # Whisper tiny's stem
        conv(80, 384, (3000,), 3),
        conv(384, 384, (3000,), 3, 2),
        # Jasper
        conv(256, 256, (400,), 11),
    ]
)

VIDEO_3D = Counter(
    [
        # 3D ResNet-18, on 8 frames of 112x112
        conv(3, 64, (8, 112, 112), (3, 7, 7), (1, 2, 2)),
        conv(64, 128, (8, 56, 56), 3, 2),
        conv(128, 128, (4, 28, 28), 3),
        conv(256, 256, (2, 14, 14), 3),
        # R(2+1)D's temporal layer
        conv(144, 64, (8, 56, 56), (3, 1, 1)),
        # 3D U-Net
        conv(32, 32, (32, 32, 32), 3),
    ]
)

DILATED = Counter(
    [
        # A dilated ResNet's last stages
        conv(256, 256, 28, 3, dilation=2),
        conv(512, 512, 28, 3, dilation=4),
        # DeepLabv3's pyramid on MobileNetV2, where many taps fall in the padding
        conv(320, 256, 33, 3, dilation=6),
        conv(320, 256, 33, 3, dilation=12),
        conv(320, 256, 33, 3, dilation=18),
        # A temporal convolutional network
        conv(128, 128, (4000,), 3, dilation=64),
    ]
)

INCEPTION_V3 = Counter(
    [
        conv(3, 32, 299, 3, 2, padding=0),
        conv(32, 32, 149, 3, padding=0),
        conv(64, 80, 73, 1),
        conv(80, 192, 73, 3, padding=0),
        conv(288, 48, 35, 1),
        conv(48, 64, 35, 5),
        conv(96, 96, 35, 3),
        conv(288, 384, 35, 3, 2, padding=0),
        conv(768, 160, 17, 1),
        conv(160, 160, 17, (1, 7)),
        conv(160, 192, 17, (7, 1)),
        conv(1280, 448, 8, 1),
        conv(448, 384, 8, 3),
        conv(384, 384, 8, (1, 3)),
    ]
)

SQUEEZENET = Counter(
    [
        conv(3, 64, 224, 3, 2, padding=0),
        conv(128, 16, 55, 1),
        conv(16, 64, 55, 1),
        conv(16, 64, 55, 3),
        conv(256, 32, 27, 1),
        conv(32, 128, 27, 3),
        conv(384, 48, 13, 1),
        conv(48, 192, 13, 3),
        conv(64, 256, 13, 3),
        conv(512, 1000, 13, 1),
    ]
)

YOLO_V3 = Counter(
    [
        conv(3, 32, 416, 3),
        conv(32, 64, 416, 3, 2),
        conv(64, 32, 208, 1),
        conv(64, 128, 104, 3),
        conv(128, 256, 52, 3),
        conv(256, 255, 52, 1),
        conv(768, 256, 26, 1),
        conv(256, 512, 26, 3),
        conv(512, 1024, 13, 3),
        conv(1024, 255, 13, 1),
    ]
)

# Unpadded, on images that are not square, with widths that fill no vector.
UNET = Counter(
    [
        conv(1, 24, (252, 316), 3, padding=0),
        conv(24, 24, (250, 314), 3, padding=0),
        conv(48, 48, (122, 154), 3, padding=0),
        conv(96, 96, (58, 74), 3, padding=0),
        conv(192, 192, (26, 34), 3, padding=0),
        conv(144, 48, (88, 120), 3, padding=0),
        conv(24, 2, (164, 228), 1),
    ]
)

MOBILENET_V2_POINTWISE = Counter(
    [
        conv(32, 16, 112, 1),
        conv(16, 96, 112, 1),
        conv(144, 24, 56, 1),
        conv(24, 144, 56, 1),
        conv(192, 32, 28, 1),
        conv(64, 384, 14, 1),
        conv(576, 96, 14, 1),
        conv(160, 960, 7, 1),
        conv(320, 1280, 7, 1),
    ]
)


def _doubling(kernel: int, *layers: tuple[int, int, int]) -> Counter[Layer]:
    """Each layer has its channels, and the size of its source."""
    return Counter(TransposedLayer.of(conv(*layer, kernel, 2)) for layer in layers)


UPSAMPLING = {
    # To an image of 256x256
    "U-Net 2x2": _doubling(2, (512, 256, 16), (256, 128, 32), (128, 64, 64), (64, 32, 128)),
    # PP-OCRv4's head, on a page of 640x640
    "PaddleOCR's detector 2x2": _doubling(2, (24, 24, 160), (24, 1, 320)),
    "DCGAN 4x4": _doubling(4, (512, 256, 4), (256, 128, 8), (128, 64, 16), (64, 3, 32)),
}

OTHER_NETWORKS = {
    "Inception v3": INCEPTION_V3,
    "SqueezeNet 1.1": SQUEEZENET,
    "YOLOv3": YOLO_V3,
    "U-Net": UNET,
    "MobileNetV2 1x1": MOBILENET_V2_POINTWISE,
}
