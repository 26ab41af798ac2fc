"""Dispatch, primitive descriptors, and the fall back to the reference."""

import pickle

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.base.cpu import Cpu
from pyonednn.execution import dispatch
from pyonednn.execution.dispatch import Implementation, Refusal
from pyonednn.execution.primitive import Primitive, PrimitiveDesc
from toy import Toy, f32, init_conf, nothing, run_in_child, toy


def engine_of(isa, **options):
    features = dnn.Isa(isa).features if isa else 0
    return dnn.Engine._with(Cpu(features=features), None, **options)


def never(problem, attr, engine):
    raise Refusal("needs 3x3")


def narrow_only(problem, attr, engine):
    if engine.isa.lanes > 8:
        raise Refusal("too few channels", this_isa_only=True)
    return init_conf(problem, attr, engine)


NEVER = Implementation("never", never, ("avx512_core_amx", "avx512_core", "avx2"))
NARROW = Implementation("narrow", narrow_only, ("avx512_core_vnni", "avx512_core", "avx2", "sse41"))


def test_candidates_are_tried_in_order_and_say_why_they_refuse():
    pd = Toy.PrimitiveDesc(build=nothing, impls=(NEVER, NARROW), engine=engine_of("avx512_core"))
    assert pd.impl_info == "narrow:avx2"
    assert pd.explain().partition("refused:\n")[2].splitlines() == [
        "  never: needs 3x3",
        "  narrow:avx512_core_vnni: the CPU lacks avx512_core_vnni",
        "  narrow:avx512_core: too few channels",
    ]
    following = pd.next_impl()
    assert (pd.impl_info, following.impl_info) == ("narrow:avx2", "narrow:sse41")
    assert following.next_impl() is None


def test_unimplemented_lists_the_reasons():
    with pytest.raises(dnn.Unimplemented, match="never:avx2: max_isa=avx excludes avx2"):
        Toy.PrimitiveDesc(impls=(NEVER,), engine=engine_of("avx2", max_isa="avx"))


def test_a_plan_is_made_once_and_the_cache_is_bounded():
    planned = []

    def build(s, descs):
        planned.append(descs["src"].dims[0])

    sizes = [0, 0, *range(1, dispatch.CACHED_PLANS + 1), 0]
    for size in sizes:
        Toy.PrimitiveDesc(src=f32(size), build=build)
    assert planned == sizes[1:]


def test_what_a_descriptor_reports():
    pd = Toy.PrimitiveDesc(src=f32(4, 8), dst=f32(4, 8), engine=dnn.Engine(threads=2))
    assert (pd.src_desc, pd.bias_desc, pd.algorithm) == (f32(4, 8), None, "toy")
    assert (pd.attr, pd.engine.threads, pd.scratchpad_desc.size) == (dnn.PrimitiveAttr(), 2, 0)
    assert "a row per task" in pd.explain()
    assert "row: 32 bytes per thread x 2" in pd.explain()
    assert "parallel for" in pd.explain(schedule=True)
    with pytest.raises(AttributeError):
        pd.src_desc = f32(1)


def test_a_scratchpad_past_one_dims_limit_has_a_desc():
    attr = dnn.PrimitiveAttr(scratchpad_mode="user")
    pd = Toy.PrimitiveDesc(build=lambda s, _: s.scratch("huge", 2**32), attr=attr)
    assert 2**32 + 63 <= pd.scratchpad_desc.size < 2**32 + 128


def test_wrong_kinds_of_object_are_refused():
    class Other(Primitive):
        class PrimitiveDesc(PrimitiveDesc):
            pass

    with pytest.raises(dnn.InvalidArguments, match=r"expected a Other\.PrimitiveDesc"):
        Other(Toy.PrimitiveDesc(build=nothing))
    for name in ("attr", "engine"):
        with pytest.raises(dnn.InvalidArguments, match=f"{name}: got 'cpu'"):
            Toy.PrimitiveDesc(build=nothing, **{name: "cpu"})


def test_a_primitive_pickles_as_its_request():
    add = pickle.loads(pickle.dumps(toy(src=f32(1, 2), dst=f32(1, 2), engine=dnn.Engine("avx"))))
    assert (add.pd.impl_info, add.pd.engine.max_isa) == ("toy:sse41", "avx")
    assert add.execute(src=np.ones((1, 2), np.float32)).tolist() == [[2, 2]]


def test_without_an_isa_the_reference_runs_after_one_warning(monkeypatch):
    monkeypatch.setattr(dispatch, "_warned", False)
    post_ops = dnn.PostOps().sum().depthwise("scale_shift")
    attr = dnn.PrimitiveAttr(scales={"src": 0}, zero_points={"src": 0}, post_ops=post_ops)
    blocked = dnn.MemoryDesc((1, 3, 1, 2), "f32", "nChw8c")
    request = {"src": f32(1, 3, 1, 2), "dst": blocked, "attr": attr, "engine": engine_of(None)}
    with pytest.warns(RuntimeWarning, match="not an x86-64"):
        toy(**request)
    reference = toy(**request)  # Warnings are errors here.
    assert (reference.pd.impl_info, reference.pd.next_impl()) == ("reference:any", None)

    x, ones = np.arange(6, dtype=np.float32).reshape(1, 3, 1, 2), np.ones(3, np.float32)
    values = {"scales": {"src": 2}, "zero_points": {"src": 1}, "post_ops": {1: (ones, ones)}}
    call = reference.bind(src=x, dst=dnn.Memory(blocked), **values)
    call()
    np.testing.assert_array_equal(call().numpy(), 2 * ((x - 1) * 2 + 1 + 6))


def test_executable_memory_denied_after_import():
    printed = run_in_child("""
        import warnings
        request = dict(src=f32(1, 2), dst=f32(1, 2))
        early = Toy.PrimitiveDesc(**request)
        PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1
        arguments = map(ctypes.c_ulong, (PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0))
        assert ctypes.CDLL(None).prctl(PR_SET_MDWE, *arguments) == 0, "this needs Linux 6.3"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for add in toy(**request), Toy(early):
                print(add.pd.impl_info, add.execute(src=np.ones((1, 2), np.float32)))
        print(*(warning.message for warning in caught), sep="\\n")
    """)
    *results, warning = printed.splitlines()
    assert results == ["reference:any [[2. 2.]]"] * 2
    assert "executable memory is denied" in warning
