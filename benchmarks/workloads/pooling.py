"""Pooling of one square, channels-last image as a workload. The result has the source's type."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import pyonednn as dnn
from benchmarks.onednn import FORWARD_INFERENCE, Arg, OneDnn, dims
from benchmarks.workload import Array, Prepared, Workload, aligned, uniform
from pyonednn import reference


@dataclass(frozen=True)
class Pooling(Workload):
    algorithm: str
    dtype: str
    channels: int
    side: int
    kernel: int
    stride: int = 1
    padding: int = 0

    @property
    def name(self) -> str:
        return f"k{self.kernel} s{self.stride} {self.channels} {self.side}x{self.side}"

    @property
    def arithmetic(self) -> None:
        return None

    @property
    def work(self) -> int:
        return dnn.DataType(self.dtype).size * self.channels * (self.side**2 + self._dst_side**2)

    @property
    def _dst_side(self) -> int:
        return (self.side + 2 * self.padding - self.kernel) // self.stride + 1

    def tolerance(self, expected: Array) -> float:
        """An average of values below 1 is off by a few roundings of such values."""
        return 0 if self.algorithm == "max" or self.dtype == "u8" else 4 * 2.0**-24

    def data(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        src, dst = (
            aligned(uniform(rng, (1, self.channels, side, side), self.dtype), channels_last=True)
            for side in (self.side, self._dst_side)
        )
        return src, dst

    def on_pyonednn(self, engine: dnn.Engine) -> Prepared:
        src, dst = self.data()
        descriptor = dnn.PoolingForward.PrimitiveDesc(
            src=dnn.MemoryDesc.of(src),
            dst=dnn.MemoryDesc.of(dst),
            algorithm=self.algorithm,
            kernel=self.kernel,
            strides=self.stride,
            padding_l=self.padding,
            engine=engine,
        )
        run = dnn.PoolingForward(descriptor).bind(src=src, dst=dst)
        return Prepared(run, lambda: [dst], descriptor.impl_info)

    def on_onednn(self, peer: OneDnn) -> Prepared:
        src, dst = self.data()
        source, result = peer.wrap(src), peer.wrap(dst)
        algorithm = peer.constant("alg_kind", f"pooling_{self.algorithm}")
        geometry = self.stride, self.kernel, 0, self.padding, self.padding
        descriptor = peer.create(
            "pooling_forward_primitive_desc_create",
            *(peer.engine, FORWARD_INFERENCE, algorithm, source.desc, result.desc),
            *(dims((value, value)) for value in geometry),
            None,
        )
        run = peer.bind(descriptor, {Arg.SRC: source, Arg.DST: result})
        return Prepared(run, lambda: [dst], peer.implementation(descriptor))

    def expected(self) -> list[Array]:
        src, _ = self.data()
        return [
            reference.pooling(
                src, self.algorithm, self.kernel, strides=self.stride, padding_l=self.padding
            )
        ]
