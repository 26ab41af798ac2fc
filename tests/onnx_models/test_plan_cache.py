"""How many plans and arenas a session makes and keeps, also among threads and after a fork."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from pyonednn.onnx.run import arenas, plan_cache, segment
from pyonednn.onnx.run.holdings import Holdings
from support.engines import engine_for, shared_emulator
from support.onnx_models import Net, images
from toy import run_in_child


@pytest.fixture
def compiled(monkeypatch):
    """The shapes for which plans were made."""
    shapes, compile_plan = [], segment.compile_plan

    def counting(model, given, *rest):
        shapes.append(given.shapes[0])
        return compile_plan(model, given, *rest)

    monkeypatch.setattr(segment, "compile_plan", counting)
    return shapes


def one_plan_for_each_length():
    """A square root of a dim is nothing that a tape can compute."""
    n = Net((1, 16, 1, None))
    root = n.Cast(n.Sqrt(n.Cast(n.Slice(n.Shape(n.x), [3], [4]), to=1)), to=7)
    return n.model(n.Slice(n.conv(n.conv(n.x, 16, 256), 256, 16), [0], root, [3]))


def row(length):
    return {"x": images(1, 16, 1, length)}


def test_small_plans_are_not_bounded_by_a_count(compiled):
    session = Session(one_plan_for_each_length())
    for length in 2 * list(range(1, 31)):
        assert session.run(None, row(length))[0].shape[3] == int(length**0.5)
    assert len(compiled) == 30


def test_plans_are_bounded_by_their_bytes_and_the_least_recently_used_goes(compiled, monkeypatch):
    n, size = Net((256, 256)), 256 * 256 * 4
    slopes = n.input("slopes", (256, 256))  # A plan is made for their values, and holds them.
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 5 * size)
    session = Session(n.model(n.PRelu(n.x, slopes)))
    made = []
    for value in (1, 2, 3, 1, 4, 1, 3, 2):
        compiled.clear()
        session.run(None, {"x": images(256, 256), "slopes": np.full((256, 256), value, "f")})
        made += [value] * len(compiled)
    assert made == [1, 2, 3, 4, 2]
    assert len(session._loaded.runner.plans()) == 3


def test_an_array_counts_for_as_long_as_its_memory_lives():
    packed, freed = np.zeros(1000, np.uint8), np.zeros(500, np.uint8)
    holdings = Holdings(7, [packed[:0], packed[:900], freed])
    assert sum(block.nbytes for block in holdings.blocks()) == 1407
    del freed
    assert sum(block.nbytes for block in holdings.blocks()) == 907


def test_plans_share_the_packed_weights_and_count_them_once(monkeypatch):
    n = Net((None, 512))
    root = n.Cast(n.Sqrt(n.Cast(n.Slice(n.Shape(n.x), [0], [1]), to=1)), to=7)
    session = Session(n.model(n.Slice(n.dense(n.x, 512, 512), [0], root)))
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 512 * 512 * 4)
    for rows in range(1, 9):
        session.run(None, {"x": images(rows, 512)})
    assert len(session._loaded.runner.plans()) == 8
    (weights,) = session._loaded.runner.weights.values()
    assert not isinstance(weights._held, np.ndarray) and len(weights._packings) == 1


def test_threads_make_a_plan_once_and_hold_up_no_other_run(compiled, monkeypatch):
    session = Session(one_plan_for_each_length())
    expected = session.run(None, row(4))
    planning, go_on, compile_plan = (
        threading.Event(),
        threading.Event(),
        segment.compile_plan,
    )

    def slow(*arguments):
        planning.set()
        assert go_on.wait(60)
        return compile_plan(*arguments)

    monkeypatch.setattr(segment, "compile_plan", slow)
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(session.run, None, row(9)) for _ in range(4)]
        assert planning.wait(60)
        np.testing.assert_equal(session.run(None, row(4)), expected)
        go_on.set()
    assert all(future.result()[0].shape == (1, 16, 1, 3) for future in waiting)
    assert [shape[3] for shape in compiled] == [4, 9]


def test_a_child_can_plan_though_its_parent_was_planning():
    source = """
        import os, signal, threading, warnings
        from pyonednn.onnx.run import segment as module
        from support.onnx_models import Net

        n = Net((None,))
        session, planning = dnn.onnx.Session(n.model(n.Relu(n.x))), threading.Event()
        compile_plan = module.compile_plan
        module.compile_plan = lambda *_: planning.set() or threading.Event().wait()
        threading.Thread(target=session.run, args=(None, {"x": [1]}), daemon=True).start()
        planning.wait()
        module.compile_plan = compile_plan
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(int(session.run(None, {"x": [-1, 7]})[0].sum()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_in_child(source) == "7"


def test_there_is_one_arena_for_each_run_at_once_whatever_the_plans():
    session, lengths = Session(one_plan_for_each_length()), range(2000, 2008)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda length: session.run(None, row(length)), 8 * list(lengths)))
    largest = int(session.explain(row(lengths[-1])).splitlines()[-1].split()[0])
    held = [arena.size for arena in session._host.arenas._idle]
    assert len(session._loaded.runner.plans()) == 8
    assert 1 <= len(held) <= 8 and max(held) <= largest


def test_an_outsized_arena_goes_at_the_next_run(monkeypatch):
    monkeypatch.setattr(arenas, "_ALWAYS_KEPT", 1000)
    pool, sizes = arenas.Arenas(), []
    for size in (10, 900, 10, 5000, 2000, 100):
        with pool.lend(size) as arena:
            sizes.append(arena.size)
    assert sizes == [10, 900, 900, 5000, 5000, 100] and len(pool._idle) == 1


def test_dims_of_one_name_may_differ_where_the_graph_allows():
    n = Net(("rows", 2))
    session = Session(n.model(n.Add(n.x, n.input("y", ("rows", 2)))))
    for x_rows, y_rows in ((3, 3), (3, 1), (1, 4), (1, 1)):
        x, y = images(x_rows, 2), images(y_rows, 2, seed=1)
        np.testing.assert_array_equal(session.run(None, {"x": x, "y": y})[0], x + y)
    with pytest.raises(dnn.InvalidArguments, match="the dim 'rows' is 3 in 'x' but 4 in 'y'"):
        session.run(None, {"x": images(3, 2), "y": images(4, 2)})


@pytest.mark.parametrize(("largest", "form"), [(30, "staggered panels"), (127, "s16")])
def test_a_product_is_planned_for_the_form_that_suits_its_weights(largest, form):
    n, x = Net((5, 64), np.uint8), np.arange(320).reshape(5, 64).astype(np.uint8)
    w = n.rng.integers(largest - 20, largest, (64, 24), np.int8, endpoint=True)
    session = Session(n.model(n.MatMulInteger(n.x, w), dtype=np.int32), dnn.Engine("sse41"))
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.astype(int) @ w)
    (weights,) = session._loaded.runner.weights.values()
    packed = weights._held[0].desc.packed
    assert form in str(packed) and len(packed.forms) == 1
    np.testing.assert_array_equal(weights.array(), w)


def test_a_setup_runs_when_the_plan_is_made_and_never_again(monkeypatch):
    kernels = []

    def invoker(code, *rest):
        kernels.append(code)
        shared_emulator()(code, *rest)

    n = Net((1, 8, 1, 4), np.uint8)
    w, zero = np.ones((8, 8, 1, 1), np.int8), np.uint8(3)
    y = n.QLinearConv(n.x, 0.5, zero, w, np.arange(1.0, 9.0), np.int8([0] * 8), 4.0, zero)
    engine = dnn.Engine._with(engine_for("avx512_core_vnni").cpu, invoker)
    folded = Session(n.model(y, dtype=np.uint8), engine)
    monkeypatch.setenv("PYONEDNN_VERBOSE", "create")  # Its steps are called as lone primitives.
    unfolded, counts = Session(n.model(y, dtype=np.uint8), engine), []
    for session, value in ((folded, 4), (folded, 5), (unfolded, 5)):
        kernels.clear()
        (result,) = session.run(None, {"x": np.full((1, 8, 1, 4), value, np.uint8)})
        assert result[0, :, 0, 0].tolist() == [3 + (value - 3) * k for k in range(1, 9)]
        counts.append(len(kernels))
    # The product of the scales, the inverse of dst's, and the compensation.
    assert counts[0] == counts[1] == counts[2] - 3
