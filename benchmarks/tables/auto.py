"""`auto` against the better of `direct` and `winograd`, on each layer where there is a choice."""

from collections.abc import Iterator
from dataclasses import replace

import pyonednn as dnn
from benchmarks.layer import Layer
from benchmarks.networks import OTHER_NETWORKS, RESNET50, VGG16
from benchmarks.race import Entry, race
from benchmarks.table import Cells, Options, markdown, thread_count
from benchmarks.worker import Worker
from benchmarks.workloads.convolution import Convolution, Variant

ALGORITHMS = ("direct", "winograd", "auto")
NETWORKS = {
    "VGG-16": list(VGG16),
    "ResNet-50, batch 1": list(RESNET50),
    "ResNet-50, batch 8": [replace(layer, batch=8) for layer in RESNET50],
    "Other networks": [layer for network in OTHER_NETWORKS.values() for layer in network],
}


def has_choice(layer: Layer) -> bool:
    try:
        Convolution(layer, Variant(algorithm="winograd")).descriptor(dnn.Engine())
    except dnn.Unimplemented:
        return False
    return True


def compare(worker: Worker, layer: Layer, seconds: float, options: Options) -> Cells:
    entries = [Entry(worker, Convolution(layer, Variant(algorithm=name))) for name in ALGORITHMS]
    direct, winograd, auto = results = race(entries, seconds, options)
    slowdown = auto.seconds / min(direct.seconds, winograd.seconds)
    return {
        **{
            f"`{name}`, GOPS": f"{1e-9 * layer.operations / result.seconds:.0f}"
            for name, result in zip(ALGORITHMS, results, strict=True)
        },
        "`auto` runs": auto.implementation,
        "Its time over the best": f"{slowdown:.2f}",
    }


class AutoTable:
    title = "`auto` against the better of `direct` and `winograd`"
    peers = ()

    def blocks(self, options: Options) -> Iterator[str]:
        for threads in options.thread_counts():
            rows = []
            with Worker(threads, options.max_isa) as worker:
                for title, network in NETWORKS.items():
                    matching = (layer for layer in network if options.selects(title, layer.name))
                    layers = list(filter(has_choice, matching))
                    rows += [
                        {"Suite": title, "Layer": layer.name}
                        | compare(worker, layer, options.seconds / len(layers), options)
                        for layer in layers
                    ]
            yield f"{worker.isa}; {thread_count(threads)}\n\n{markdown(rows)}"


TABLE = AutoTable()
