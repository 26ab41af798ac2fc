"""Pickles hold the logical form, so they open on any CPU and in any later release.

tests/pickles keeps one file for each format version, and none may ever change. After raising
PICKLE_VERSION, add the new one with `PYTHONPATH=. python tests/test_pickling.py`.
"""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.base.cpu import Cpu
from pyonednn.execution.primitive import Primitive
from pyonednn.values.value import PICKLE_VERSION
from support import classifier
from support.onnx_models import as_written, images
from support.samples import SAMPLES
from support.tensors import assert_same_bits, place

PROTOCOLS = range(2, pickle.HIGHEST_PROTOCOL + 1)
CHAIN = (
    dnn.PostOps()
    .sum(scale=0.5, zero_point=3, dtype="s8")
    .eltwise("clip", alpha=-1, beta=6)
    .binary("max", dnn.MemoryDesc((1, 3, 1, 1), "f16"))
    .prelu(2)
    .depthwise("scale_shift")
)
VALUES = {
    "tag": dnn.MemoryDesc((2, 3, 4, 5), "u8", "nhwc"),
    "strides": dnn.MemoryDesc((2, 3), "bf16", (8, 2)),
    "blocks": dnn.MemoryDesc((2, 3, 4, 5), "f32", "nChw16c"),
    "any": dnn.MemoryDesc((2, 3, 1, 1), "s8", "any"),
    "post-ops": CHAIN,
    "attributes": dnn.PrimitiveAttr(
        scales={"src": 0, "weights": 1},
        zero_points={"dst": 0},
        post_ops=CHAIN,
        round_mode="down",
        scratchpad_mode="user",
    ),
    "choices": (dnn.ConvolutionAlgorithm.winograd, dnn.PoolingAlgorithm.max, dnn.Isa.avx2),
}
MEMORY_DESCS = (
    dnn.MemoryDesc((1, 3, 2, 2), "s8", "nChw8c"),
    dnn.MemoryDesc((2, 3), "bf16", (8, 2)),
    dnn.MemoryDesc((2, 3, 2), "f32", "acb"),
    dnn.MemoryDesc((0, 3), "s32"),
)


def counting(desc):
    return np.arange(np.prod(desc.dims)).reshape(desc.dims).astype(desc.dtype.numpy)


def one_of_everything():
    return {
        "engine": dnn.Engine("avx", threads=3),
        "values": VALUES,
        "memories": [place(counting(desc), desc) for desc in MEMORY_DESCS],
        "primitives": {name: sample.primitive() for name, sample in SAMPLES.items()},
        "session": dnn.onnx.Session(classifier.model()),
    }


def check_everything(loaded):
    assert loaded["engine"] == dnn.Engine("avx", threads=3)
    assert loaded["values"] == VALUES
    for memory, desc in zip(loaded["memories"], MEMORY_DESCS, strict=True):
        assert memory.desc == desc
        assert_same_bits(memory, counting(desc))
    for name, primitive in loaded["primitives"].items():
        assert type(primitive) is SAMPLES[name].kind
        assert primitive.pd.explain() == SAMPLES[name].descriptor().explain()
        SAMPLES[name].check(primitive)
    x = images(3, 3, 4, 4)
    assert_same_bits(*loaded["session"].run(None, {"x": x}), *as_written(classifier.model(), x=x))


def golden(version):
    return Path(__file__).with_name("pickles") / f"version-{version}.pickle"


def test_every_primitive_has_a_sample():
    exported = [getattr(dnn, name) for name in dnn.__all__]
    kinds = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, Primitive)}
    assert kinds == {sample.kind for sample in SAMPLES.values()}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_everything_round_trips(protocol):
    check_everything(pickle.loads(pickle.dumps(one_of_everything(), protocol)))


@pytest.mark.parametrize("version", range(1, PICKLE_VERSION + 1))
def test_the_pickles_of_every_format_version_open(version):
    check_everything(pickle.loads(golden(version).read_bytes()))


def test_new_pickles_name_no_inner_module():
    named = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    everything = one_of_everything() | {"error": dnn.InvalidArguments("x")}
    del everything["session"]
    Recording(io.BytesIO(pickle.dumps(everything))).load()
    assert {module for module in named if module.startswith("pyonednn")} == {"pyonednn"}


def test_a_pickle_is_planned_for_the_cpu_that_opens_it(monkeypatch):
    pickled = pickle.dumps(one_of_everything())
    monkeypatch.delenv("PYONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.setattr(Cpu, "host", staticmethod(lambda: Cpu(dnn.Isa.sse41.features)))
    loaded = pickle.loads(pickled)
    ran = [primitive.pd.impl_info for primitive in loaded["primitives"].values()]
    ran += [step.implementation for step in loaded["session"].profile({"x": images(1, 3, 4, 4)})]
    assert {name.split(":")[1] for name in ran} == {"sse41"}
    check_everything(loaded)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_descriptor_from_a_wider_cpu_opens_here(name):
    sample = SAMPLES[name]
    wide = dnn.Engine._with(Cpu(dnn.Isa.avx512_core_amx.features), None, threads=2)
    pd = pickle.loads(pickle.dumps(sample.descriptor(wide)))
    assert (pd.engine.cpu, pd.engine.threads) == (Cpu.host(), 2)
    sample.check(sample.kind(pd))


def test_a_memory_is_copied_out_of_read_only_buffers():
    """Dask moves arrays outside the pickle, and may deliver them unaligned and read-only."""
    desc, buffers = MEMORY_DESCS[2], []
    pickled = pickle.dumps(place(counting(desc), desc), 5, buffer_callback=buffers.append)
    (buffer,) = buffers
    array = pickle.loads(pickled, buffers=[memoryview(b"?" + bytes(buffer))[1:]]).numpy()
    assert (array.flags.writeable, array.ctypes.data % 64) == (True, 0)
    assert_same_bits(array, counting(desc))


@pytest.mark.parametrize("name", ["direct", "winograd", "depthwise"])
def test_packed_weights_refuse(name):
    sample = SAMPLES[name]
    desc = sample.descriptor().weights_desc
    packed = dnn.reorder(sample.arguments["weights"], desc)
    asking_for_packed = sample.kind.PrimitiveDesc(**sample.request | {"weights": desc})
    for holder in desc, packed, asking_for_packed:
        with pytest.raises(dnn.InvalidArguments, match="pickle the plain weights"):
            pickle.dumps(holder)


def test_errors_come_back_from_a_worker_as_they_were():
    sample = SAMPLES["f32 convolution"]
    for kind, change in (
        (dnn.InvalidArguments, {"strides": 0}),
        (dnn.Unimplemented, {"algorithm": "winograd"}),
    ):
        with pytest.raises(kind) as raised:
            sample.kind.PrimitiveDesc(**sample.request | change)
        loaded = pickle.loads(pickle.dumps(raised.value))
        assert (type(loaded), str(loaded)) == (kind, str(raised.value))


if __name__ == "__main__":
    with golden(PICKLE_VERSION).open("xb") as file:
        pickle.dump(one_of_everything(), file, protocol=4)
