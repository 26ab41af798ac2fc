"""Deconvolution, in int8 and in f32."""

from benchmarks.networks import UPSAMPLING
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.convolution import Variant

TABLE = RatioTable(
    "Deconvolution",
    [
        Row(f"{network}, {name}", variant.on(layers))
        for name, variant in (("int8", Variant()), ("f32", Variant(src="f32", dst="f32")))
        for network, layers in UPSAMPLING.items()
    ],
)
