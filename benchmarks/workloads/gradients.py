"""A convolution's gradients as workloads: f32 and channels-last, with weights in layout "any"."""

from __future__ import annotations

import math
from collections.abc import Iterator
from ctypes import c_void_p
from dataclasses import dataclass

import numpy as np

import pyonednn as dnn
from benchmarks.onednn import FORWARD_TRAINING, Arg, OneDnn, dims
from benchmarks.workload import Arithmetic, Array, LayerWorkload, Prepared, aligned, uniform
from pyonednn import reference


@dataclass(frozen=True)
class _Gradient(LayerWorkload):
    @property
    def arithmetic(self) -> Arithmetic:
        return "f32"

    def _tensors(self) -> Iterator[Array]:
        """With the dims of src, dst and the weights."""
        rng, layer = np.random.default_rng(0), self.layer
        yield aligned(uniform(rng, layer.src_dims, "f32"), channels_last=True)
        yield aligned(uniform(rng, layer.dst_dims, "f32"), channels_last=True)
        yield aligned(uniform(rng, layer.weights_dims, "f32"))

    def _peer_descriptor(
        self, peer: OneDnn, direction: str, src: c_void_p, dst: c_void_p, *bias: c_void_p
    ) -> c_void_p:
        """A gradient's descriptor takes the forward one as a hint."""
        direct = peer.constant("alg_kind", "convolution_direct")
        leading = direct, src, peer.desc(self.layer.weights_dims, "f32", "any")
        trailing = dst, *map(dims, self.layer.geometry_in_order)
        create = "convolution_{}_primitive_desc_create".format
        forward = peer.create(
            create("forward"), peer.engine, FORWARD_TRAINING, *leading, None, *trailing, None
        )
        return peer.create(
            create(direction), peer.engine, *leading, *bias, *trailing, forward, None
        )


def _summing_error(terms: int) -> float:
    """Partial sums grow like a random walk, and so do their rounding errors."""
    return 4 * 2.0**-24 * (terms + 16)


@dataclass(frozen=True)
class BackwardData(_Gradient):
    def tolerance(self, expected: Array) -> float:
        return _summing_error(math.prod(self.layer.weights_dims) // self.layer.in_channels)

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        diff_src, diff_dst, weights = self._tensors()
        descriptor = dnn.ConvolutionBackwardData.PrimitiveDesc(
            diff_dst=dnn.MemoryDesc.of(diff_dst),
            weights=dnn.MemoryDesc(weights.shape, "f32", "any"),
            diff_src=dnn.MemoryDesc.of(diff_src),
            **self.layer.geometry,
            engine=engine,
        )
        packed = dnn.reorder(weights, descriptor.weights_desc)
        primitive = dnn.ConvolutionBackwardData(descriptor)
        run = primitive.bind(diff_dst=diff_dst, weights=packed, diff_src=diff_src)
        return Prepared(run, lambda: [diff_src], descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        arrays = list(self._tensors())
        diff_src, diff_dst, weights = map(peer.wrap, arrays)
        descriptor = self._peer_descriptor(peer, "backward_data", diff_src.desc, diff_dst.desc)
        packed = peer.reorder(weights, peer.allocate(peer.argument_desc(descriptor, Arg.WEIGHTS)))
        run = peer.bind(
            descriptor, {Arg.DIFF_DST: diff_dst, Arg.WEIGHTS: packed, Arg.DIFF_SRC: diff_src}
        )
        return Prepared(run, lambda: arrays[:1], peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        _, diff_dst, weights = self._tensors()
        layer = self.layer
        return [
            reference.convolution_backward_data(
                diff_dst, weights, layer.src_dims, in_float64=True, **layer.geometry
            )
        ]


@dataclass(frozen=True)
class BackwardWeights(_Gradient):
    """With the bias. The peer's result stays in its own layout while it is timed."""

    def tolerance(self, expected: Array) -> float:
        return _summing_error(math.prod(self.layer.dst_dims) // self.layer.out_channels)

    def _bias(self) -> Array:
        return aligned(np.zeros(self.layer.out_channels, np.float32))

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        src, diff_dst, diff_weights = self._tensors()
        diff_weights = aligned(diff_weights, channels_last=self.layer.groups == 1)  # As "any" is.
        results = {"diff_weights": diff_weights, "diff_bias": self._bias()}
        descriptor = dnn.ConvolutionBackwardWeights.PrimitiveDesc(
            src=dnn.MemoryDesc.of(src),
            diff_dst=dnn.MemoryDesc.of(diff_dst),
            diff_weights=dnn.MemoryDesc.of(diff_weights),
            diff_bias=dnn.MemoryDesc.of(results["diff_bias"]),
            **self.layer.geometry,
            engine=engine,
        )
        run = dnn.ConvolutionBackwardWeights(descriptor).bind(src=src, diff_dst=diff_dst, **results)
        return Prepared(run, lambda: list(results.values()), descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        arrays = [*self._tensors(), self._bias()]
        src, diff_dst, plain, bias = map(peer.wrap, arrays)
        descriptor = self._peer_descriptor(
            peer, "backward_weights", src.desc, diff_dst.desc, bias.desc
        )
        blocked = peer.allocate(peer.argument_desc(descriptor, Arg.DIFF_WEIGHTS))
        run = peer.bind(
            descriptor,
            {Arg.SRC: src, Arg.DIFF_DST: diff_dst, Arg.DIFF_WEIGHTS: blocked, Arg.DIFF_BIAS: bias},
        )

        def outputs() -> list[Array]:
            peer.reorder(blocked, plain)
            return arrays[2:]

        return Prepared(run, outputs, peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        src, diff_dst, weights = self._tensors()
        geometry = self.layer.geometry
        return list(
            reference.convolution_backward_weights(src, diff_dst, weights.shape, **geometry)
        )
