"""Convolution and deconvolution: channels-last, with a bias and weights packed beforehand."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import pyonednn as dnn
from benchmarks.layer import Layer, TransposedLayer
from benchmarks.onednn import FORWARD_INFERENCE, Arg, OneDnn, dims
from benchmarks.workload import (
    Arithmetic,
    Array,
    LayerWorkload,
    Prepared,
    Workload,
    aligned,
    uniform,
)
from benchmarks.workloads import post_ops
from pyonednn import reference

WEIGHTS_DEVIATION = 36
SRC_ZERO_POINT = 5
DST_ZERO_POINT = 3
# The other scales bring results to a deviation near 1, so they fill a byte and seldom saturate.
DST_SCALE = 1 / 60
PEER_ARGS = {"src": Arg.SRC, "weights": Arg.WEIGHTS, "dst": Arg.DST}


@dataclass(frozen=True)
class Variant:
    """Types and attributes. A byte source brings s8 weights and scales; a float one, neither."""

    src: str = "u8"
    dst: str = "u8"
    chain: tuple[post_ops.PostOp, ...] = (post_ops.RELU,)
    zero_points: bool = False
    # Ours only: on x86, oneDNN has nothing but direct convolution.
    algorithm: str = "direct"

    @property
    def quantized(self) -> bool:
        return self.src in ("u8", "s8")

    @property
    def weights(self) -> str:
        return "s8" if self.quantized else self.src

    def on(self, network: Mapping[Layer, int], batch: int = 1) -> dict[Workload, int]:
        """The suite of a network's layers."""
        return {Convolution(replace(layer, batch=batch), self): n for layer, n in network.items()}


class Data(NamedTuple):
    src: Array
    weights: Array
    bias: Array
    dst: Array
    scales: dict[str, Array]
    zero_points: dict[str, Array]
    operands: post_ops.Operands

    def attribute_values(self) -> dict[str, Any]:
        return {"scales": self.scales, "zero_points": self.zero_points, "post_ops": self.operands}


@dataclass(frozen=True)
class Convolution(LayerWorkload):
    variant: Variant

    @property
    def _is_transposed(self) -> bool:
        return isinstance(self.layer, TransposedLayer)

    @property
    def _kind(self) -> Any:
        return dnn.DeconvolutionForward if self._is_transposed else dnn.ConvolutionForward

    @property
    def arithmetic(self) -> Arithmetic:
        return "int8" if self.variant.quantized else "f32"

    @property
    def exact(self) -> bool:
        return self.variant.algorithm != "winograd_8bit"

    def tolerance(self, expected: Array) -> float:
        if self.variant.quantized:
            return 0
        # Partial sums are near 1, and their rounding errors add up like a random walk.
        return 16 * 2.0**-24 * math.sqrt(self.layer.products_per_output + 16)

    def data(self) -> Data:
        layer, variant = self.layer, self.variant
        rng = np.random.default_rng(0)
        bell = rng.standard_normal(layer.weights_dims, np.float32)
        gain = 1 / math.sqrt(layer.products_per_output)
        scales, zero_points = {}, {}
        if variant.quantized:
            weights = np.rint(WEIGHTS_DEVIATION * bell).clip(-128, 127)
            scales = {
                "src": np.array([1 / 147 if variant.src == "u8" else 1 / 74]),  # 1 / its RMS
                "weights": rng.uniform(0.5, 1.5, layer.out_channels) * gain / WEIGHTS_DEVIATION,
                "dst": np.array([DST_SCALE]),
            }
        else:
            weights = gain * bell
        if variant.zero_points:
            zero_points = {"src": [SRC_ZERO_POINT], "dst": [DST_ZERO_POINT]}
        return Data(
            src=aligned(uniform(rng, layer.src_dims, variant.src), channels_last=True),
            weights=weights.astype(dnn.DataType(variant.weights).numpy),
            bias=aligned(uniform(rng, (layer.out_channels,), "f32")),
            dst=aligned(uniform(rng, layer.dst_dims, variant.dst), channels_last=True),
            scales={name: aligned(values.astype(np.float32)) for name, values in scales.items()},
            zero_points={name: np.array(values, np.int32) for name, values in zero_points.items()},
            operands=post_ops.make_operands(variant.chain, layer.out_channels, rng),
        )

    def _scale_masks(self) -> dict[str, int]:
        per_channel = 3 if self.layer.groups > 1 else 1
        return {"src": 0, "weights": per_channel, "dst": 0} if self.variant.quantized else {}

    def _zero_point_masks(self) -> dict[str, int]:
        return {"src": 0, "dst": 0} if self.variant.zero_points else {}

    def _attr(self, scratchpad_mode: str = "library") -> dnn.PrimitiveAttr:
        return dnn.PrimitiveAttr(
            scales=self._scale_masks(),
            zero_points=self._zero_point_masks(),
            post_ops=post_ops.for_pyonednn(self.variant.chain),
            scratchpad_mode=scratchpad_mode,
        )

    def descriptor(self, engine: dnn.Engine, scratchpad_mode: str = "library") -> Any:
        return self._kind.PrimitiveDesc(**self.request(scratchpad_mode), engine=engine)

    def request(self, scratchpad_mode: str = "library") -> dict[str, Any]:
        """The descriptor's keywords."""
        layer, variant = self.layer, self.variant
        channels_last = ("nwc", "nhwc", "ndhwc")[len(layer.size) - 1]
        return dict(
            src=dnn.MemoryDesc(layer.src_dims, variant.src, channels_last),
            weights=dnn.MemoryDesc(layer.weights_dims, variant.weights, "any"),
            bias=dnn.MemoryDesc((layer.out_channels,), "f32"),
            dst=dnn.MemoryDesc(layer.dst_dims, variant.dst, channels_last),
            **layer.geometry,
            **({} if self._is_transposed else {"algorithm": variant.algorithm}),
            attr=self._attr(scratchpad_mode),
        )

    def arguments(self, descriptor: dnn.ConvolutionForward.PrimitiveDesc) -> dict[str, Any]:
        """For `execute` or `bind`."""
        data = self.data()
        weights = dnn.reorder(data.weights, descriptor.weights_desc)
        tensors = {"src": data.src, "weights": weights, "bias": data.bias, "dst": data.dst}
        return tensors | data.attribute_values()

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        descriptor = self.descriptor(engine)
        arguments = self.arguments(descriptor)
        run = self._kind(descriptor).bind(**arguments)
        return Prepared(run, lambda: [arguments["dst"]], descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        layer, data = self.layer, self.data()
        chain, memories = post_ops.for_onednn(
            self.variant.chain, data.operands, data.dst.ndim, peer
        )
        attr = peer.create("primitive_attr_create")
        peer.call("primitive_attr_set_post_ops", attr, chain)
        for name, mask in self._scale_masks().items():
            peer.call("primitive_attr_set_scales_mask", attr, PEER_ARGS[name], mask)
            memories[Arg.SCALES | PEER_ARGS[name]] = peer.wrap(data.scales[name])
        for name, mask in self._zero_point_masks().items():
            peer.call("primitive_attr_set_zero_points_mask", attr, PEER_ARGS[name], mask)
            memories[Arg.ZERO_POINTS | PEER_ARGS[name]] = peer.wrap(data.zero_points[name])
        src, bias, dst = map(peer.wrap, (data.src, data.bias, data.dst))
        name = "deconvolution" if self._is_transposed else "convolution"
        descriptor = peer.create(
            f"{name}_forward_primitive_desc_create",
            peer.engine,
            FORWARD_INFERENCE,
            peer.constant("alg_kind", f"{name}_direct"),
            src.desc,
            peer.desc(layer.weights_dims, self.variant.weights, "any"),
            bias.desc,
            dst.desc,
            *map(dims, layer.geometry_in_order),
            attr,
        )
        weights = peer.allocate(peer.argument_desc(descriptor, Arg.WEIGHTS))
        peer.reorder(peer.wrap(data.weights), weights)
        memories |= {Arg.SRC: src, Arg.WEIGHTS: weights, Arg.BIAS: bias, Arg.DST: dst}
        run = peer.bind(descriptor, memories)
        return Prepared(run, lambda: [data.dst], peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        data = self.data()
        product = reference.deconvolution if self._is_transposed else reference.convolution
        result = product(
            data.src,
            data.weights,
            data.bias,
            **self.layer.geometry,
            dtype=self.variant.dst,
            in_float64=True,
            attr=self._attr(),
            dst=data.dst,
            **data.attribute_values(),
        )
        return [result]
