"""Softmax, layer normalization and reductions of one f32 tensor as workloads."""

from __future__ import annotations

import math
from ctypes import c_float
from dataclasses import dataclass

import numpy as np

import pyonednn as dnn
from benchmarks.onednn import FORWARD_INFERENCE, Arg, OneDnn
from benchmarks.workload import Array, Prepared, Workload, aligned, uniform
from pyonednn import reference

_EPSILON = 1e-5
_USE_SCALE, _USE_SHIFT = 0x2, 0x4
_SOFTMAX_ALGORITHMS = {"softmax": "softmax_accurate", "log": "softmax_log"}
_SPREAD = 4  # of the values, about that of attention's scores


@dataclass(frozen=True)
class _RowWorkload(Workload):
    dims: tuple[int, ...]

    @property
    def name(self) -> str:
        return "x".join(map(str, self.dims))

    @property
    def arithmetic(self) -> None:
        return None

    @property
    def work(self) -> int:
        return 4 * (math.prod(self.dims) + math.prod(self.dst_dims))

    @property
    def dst_dims(self) -> tuple[int, ...]:
        return self.dims

    def tolerance(self, expected: Array) -> float:
        """The other side sums in another order."""
        return 1e-4 * float(np.abs(expected).max())

    def data(self, channels_last: bool = False) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        src, dst = (
            aligned(_SPREAD * uniform(rng, dims, "f32"), channels_last=channels_last)
            for dims in (self.dims, self.dst_dims)
        )
        return src, dst


@dataclass(frozen=True)
class Softmax(_RowWorkload):
    axis: int
    algorithm: str = "softmax"

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        src, dst = self.data()
        descriptor = dnn.SoftmaxForward.PrimitiveDesc(
            src=dnn.MemoryDesc.of(src),
            dst=dnn.MemoryDesc.of(dst),
            axis=self.axis,
            algorithm=self.algorithm,
            engine=engine,
        )
        run = dnn.SoftmaxForward(descriptor).bind(src=src, dst=dst)
        return Prepared(run, lambda: [dst], descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        src, dst = self.data()
        source, result = peer.wrap(src), peer.wrap(dst)
        algorithm = peer.constant("alg_kind", _SOFTMAX_ALGORITHMS[self.algorithm])
        descriptor = peer.create(
            "softmax_forward_primitive_desc_create",
            *(peer.engine, FORWARD_INFERENCE, algorithm, source.desc, result.desc, self.axis, None),
        )
        run = peer.bind(descriptor, {Arg.SRC: source, Arg.DST: result})
        return Prepared(run, lambda: [dst], peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        return [reference.softmax(self.data()[0], self.axis, self.algorithm)]


@dataclass(frozen=True)
class LayerNormalization(_RowWorkload):
    def affine(self) -> tuple[Array, Array]:
        scale, shift = uniform(np.random.default_rng(1), (2, self.dims[-1]), "f32")
        return aligned(scale), aligned(shift)

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        (src, dst), (scale, shift), of = self.data(), self.affine(), dnn.MemoryDesc.of
        descriptor = dnn.LayerNormalizationForward.PrimitiveDesc(
            src=of(src),
            scale=of(scale),
            shift=of(shift),
            dst=of(dst),
            epsilon=_EPSILON,
            engine=engine,
        )
        primitive = dnn.LayerNormalizationForward(descriptor)
        run = primitive.bind(src=src, scale=scale, shift=shift, dst=dst)
        return Prepared(run, lambda: [dst], descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        src, dst = self.data()
        source, result, scale, shift = map(peer.wrap, (src, dst, *self.affine()))
        descriptor = peer.create(
            "layer_normalization_forward_primitive_desc_create",
            *(peer.engine, FORWARD_INFERENCE, source.desc, result.desc, None),
            *(c_float(_EPSILON), _USE_SCALE | _USE_SHIFT, None),
        )
        run = peer.bind(
            descriptor, {Arg.SRC: source, Arg.SCALE: scale, Arg.SHIFT: shift, Arg.DST: result}
        )
        return Prepared(run, lambda: [dst], peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        return [reference.layer_normalization(self.data()[0], *self.affine(), epsilon=_EPSILON)]


@dataclass(frozen=True)
class Reduction(_RowWorkload):
    axes: tuple[int, ...]
    algorithm: str
    channels_last: bool = False

    @property
    def dst_dims(self) -> tuple[int, ...]:
        return tuple(1 if axis in self.axes else dim for axis, dim in enumerate(self.dims))

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        (src, dst), of = self.data(self.channels_last), dnn.MemoryDesc.of
        descriptor = dnn.Reduction.PrimitiveDesc(
            src=of(src), dst=of(dst), algorithm=self.algorithm, engine=engine
        )
        run = dnn.Reduction(descriptor).bind(src=src, dst=dst)
        return Prepared(run, lambda: [dst], descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        src, dst = self.data(self.channels_last)
        source, result = peer.wrap(src), peer.wrap(dst)
        descriptor = peer.create(
            "reduction_primitive_desc_create",
            *(peer.engine, peer.constant("alg_kind", f"reduction_{self.algorithm}")),
            *(source.desc, result.desc, c_float(0), c_float(0), None),
        )
        run = peer.bind(descriptor, {Arg.SRC: source, Arg.DST: result})
        return Prepared(run, lambda: [dst], peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        return [reference.reduction(self.data()[0], self.algorithm, self.dst_dims)]
