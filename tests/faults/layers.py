"""Convolutions written as benchdnn descriptors, and what a descriptor costs."""

import pyonednn as dnn
from pyonednn.benchdnn.shape import Shape


def layer(descriptor, types="u8:s8:s32", layout="axb", driver="--conv", **more):
    """A primitive descriptor's keywords. `types` are those of src, the weights and dst."""
    shape = Shape.parse(descriptor, driver)
    src, weights, dst = types.split(":")
    return {
        "src": dnn.MemoryDesc(shape.src_dims, src, layout),
        "weights": dnn.MemoryDesc(shape.weights_dims, weights, "any"),
        "dst": dnn.MemoryDesc(shape.dst_dims, dst, layout),
        **shape.geometry,
        **more,
    }


def code_bytes(pd):
    """Generates all of its kernels, which needs no CPU that can run them."""
    return sum(len(kernel.generate()) for kernel in pd._selection.plan.schedule.kernels)
