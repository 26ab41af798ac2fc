"""The small problems whose times give the costs."""

from collections.abc import Callable
from typing import Any

import numpy as np

import pyonednn as dnn
from benchmarks.tuning.stopwatch import Job
from pyonednn.execution.arguments import Tensor
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.execution.signature import Signature
from pyonednn.planning import elementwise
from pyonednn.planning.view import View


def ones(desc: dnn.MemoryDesc) -> dnn.Memory:
    """Written, since all pages that are not share one page of zeros, which stays in cache."""
    return dnn.reorder(np.ones(desc.dims, desc.dtype.numpy), desc)


def _job(pd: Any, *tensors: str, **arguments: Any) -> Job:
    return Job.of(pd, **{name: ones(getattr(pd, f"{name}_desc")) for name in tensors}, **arguments)


def matmul(
    engine: dnn.Engine, dims: tuple[int, ...], dtype: str = "f32", layout: str = "any"
) -> Job:
    """`dims` is any batch, then M, K and N. `dtype` and `layout` are those of the weights."""
    *batch, rows, depth, columns = dims
    pd = dnn.Matmul.PrimitiveDesc(
        src=dnn.MemoryDesc((*batch, rows, depth), "u8" if dtype == "s8" else dtype),
        weights=dnn.MemoryDesc((*batch, depth, columns), dtype, layout),
        dst="s32" if dtype == "s8" else dtype,
        engine=engine,
    )
    return _job(pd, "src", "weights", "dst")


def layer(
    engine: dnn.Engine, src: dnn.MemoryDesc, outputs: int, kernel: int, algorithm: str = "direct"
) -> dnn.ConvolutionForward.PrimitiveDesc:
    """An int8 convolution that keeps the image's size, with a bias, scales and a ReLU."""
    return dnn.ConvolutionForward.PrimitiveDesc(
        src=src,
        weights=dnn.MemoryDesc((outputs, src.dims[1], kernel, kernel), "s8", "any"),
        bias=dnn.MemoryDesc((outputs,), "f32"),
        dst="u8",
        padding_l=kernel // 2,
        algorithm=algorithm,
        attr=dnn.PrimitiveAttr(
            scales={"weights": 0, "dst": 0}, post_ops=dnn.PostOps().eltwise("relu")
        ),
        engine=engine,
    )


def convolution(pd: dnn.ConvolutionForward.PrimitiveDesc) -> Job:
    return _job(pd, "src", "weights", "bias", "dst", scales={"weights": 0.5, "dst": 0.5})


def reorder(engine: dnn.Engine, src: dnn.MemoryDesc, dst: dnn.MemoryDesc) -> Job:
    return _job(dnn.Reorder.PrimitiveDesc(src=src, dst=dst, engine=engine), "src", "dst")


def exchange(
    engine: dnn.Engine, rounds: int, floats: int, *, shift: int, parallel: bool = True
) -> Job:
    """In each round two tasks fill a buffer each. Then each reads the one `shift` further on."""
    s = ScheduleBuilder(engine)
    desc = dnn.MemoryDesc((4, floats), "f32")

    def buffer(index: Word) -> View:
        return View.dense(s.buffer("dst") + index * 4 * floats, "f32", (floats,))

    def both_tasks(body: Callable[[Word], None]) -> None:
        with s.loop(2, parallel) as task, s.on_one_thread():
            body(task)

    def read(task: Word) -> None:
        elementwise.copy(s, (floats,), buffer(s.divmod(task + shift, 2)[1]), buffer(task + 2))

    with s.loop(rounds):
        both_tasks(lambda task: elementwise.clear(s, buffer(task), floats))
        both_tasks(read)
    return Job(s.finish(), Signature([Tensor("dst", desc, output=True)]), {"dst": ones(desc)})
