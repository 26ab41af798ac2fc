"""Speed and exactness under each ISA cap that the machine can run."""

import pyonednn as dnn
from benchmarks.networks import RESNET50
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.convolution import Variant

TABLE = RatioTable(
    "int8 convolution, `direct`, under each ISA cap",
    [Row(f"ResNet-50 at {isa}", Variant().on(RESNET50), (1,), isa) for isa in map(str, dnn.Isa)],
)
