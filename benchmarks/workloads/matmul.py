"""Matrix products as workloads: a dense layer, and attention's products of two activations."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

import pyonednn as dnn
from benchmarks.onednn import Arg, Memory, OneDnn
from benchmarks.workload import Arithmetic, Array, Prepared, Workload, aligned, uniform
from benchmarks.workloads.convolution import WEIGHTS_DEVIATION
from pyonednn import reference

BYTE_RMS = 147


@dataclass(frozen=True)
class Matmul(Workload):
    """u8 by s8, or f32 by f32. The result is f32, as the next step of a transformer takes it."""

    rows: int
    depth: int
    columns: int
    quantized: bool
    # A layer's weights are packed beforehand, and come with a bias and a scale for each column.
    # The others are activations, which lie row by row or, as keys do, column by column.
    weights: Literal["packed", "plain", "transposed"] = "packed"
    batch: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        dims = "x".join(map(str, (*self.batch, self.rows, self.depth)))
        return f"{dims} by {self.depth}x{self.columns} {self.weights}"

    @property
    def arithmetic(self) -> Arithmetic:
        return "int8" if self.quantized else "f32"

    @property
    def work(self) -> int:
        return 2 * math.prod(self.batch) * self.rows * self.depth * self.columns

    def tolerance(self, expected: Array) -> float:
        # Partial sums are near 1, and their rounding errors add up like a random walk.
        return 0 if self.quantized else 16 * 2.0**-24 * math.sqrt(self.depth + 16)

    def data(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """The tensors and the scales, which bring the results to a deviation near 1."""
        rng, is_layer = np.random.default_rng(0), self.weights == "packed"
        bell = rng.standard_normal((*self.batch, self.depth, self.columns), np.float32)
        gain = 1 / math.sqrt(self.depth)
        weights, scales = gain * bell, {}
        if self.quantized:
            weights = np.rint(WEIGHTS_DEVIATION * bell).clip(-128, 127).astype(np.int8)
            spread = rng.uniform(0.5, 1.5, self.columns if is_layer else 1)
            scales = {"src": np.array([1 / BYTE_RMS]), "weights": spread * gain / WEIGHTS_DEVIATION}
        src = uniform(rng, (*self.batch, self.rows, self.depth), "u8" if self.quantized else "f32")
        tensors = {
            "src": aligned(src),
            "weights": aligned(weights.mT).mT if self.weights == "transposed" else aligned(weights),
            "dst": aligned(np.zeros((*self.batch, self.rows, self.columns), np.float32)),
        }
        if is_layer:
            tensors["bias"] = aligned(uniform(rng, (1,) * (src.ndim - 1) + (self.columns,), "f32"))
        return tensors, {name: aligned(scale.astype(np.float32)) for name, scale in scales.items()}

    def _masks(self, scales: dict[str, Array]) -> dict[str, int]:
        per_column = 1 << len(self.batch) + 1
        return {name: per_column if values.size > 1 else 0 for name, values in scales.items()}

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        tensors, scales = self.data()
        descs = {name: dnn.MemoryDesc.of(array) for name, array in tensors.items()}
        if self.weights == "packed":
            descs["weights"] = dnn.MemoryDesc(descs["weights"].dims, descs["weights"].dtype, "any")
        attr = dnn.PrimitiveAttr(scales=self._masks(scales))
        descriptor = dnn.Matmul.PrimitiveDesc(**descs, attr=attr, engine=engine)
        arguments: dict[str, object] = {**tensors, "scales": scales}
        if self.weights == "packed":
            arguments["weights"] = dnn.reorder(tensors["weights"], descriptor.weights_desc)
        run = dnn.Matmul(descriptor).bind(**arguments)
        return Prepared(run, lambda: [tensors["dst"]], descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        tensors, scales = self.data()
        memories: dict[int, Memory] = {Arg[n.upper()]: peer.wrap(a) for n, a in tensors.items()}
        attr = peer.create("primitive_attr_create")
        for name, mask in self._masks(scales).items():
            peer.call("primitive_attr_set_scales_mask", attr, Arg[name.upper()], mask)
            memories[Arg.SCALES | Arg[name.upper()]] = peer.wrap(scales[name])
        weights, bias = memories[Arg.WEIGHTS].desc, None
        if self.weights == "packed":
            weights = peer.desc(tensors["weights"].shape, "s8" if self.quantized else "f32", "any")
            bias = memories[Arg.BIAS].desc
        descriptor = peer.create(
            "matmul_primitive_desc_create",
            *(peer.engine, memories[Arg.SRC].desc, weights, bias, memories[Arg.DST].desc, attr),
        )
        if self.weights == "packed":
            packed = peer.allocate(peer.argument_desc(descriptor, Arg.WEIGHTS))
            memories[Arg.WEIGHTS] = peer.reorder(memories[Arg.WEIGHTS], packed)
        run = peer.bind(descriptor, memories)
        return Prepared(run, lambda: [tensors["dst"]], peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        tensors, scales = self.data()
        inputs = tensors["src"], tensors["weights"], tensors.get("bias")
        return [reference.matmul(*inputs, dtype="f32", in_float64=True, scales=scales)]
