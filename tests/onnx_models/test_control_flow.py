"""If, Loop, Scan, sequences and optionals, against ONNX Runtime."""

import pickle

import numpy as np
import onnx
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from pyonednn.onnx.load.nodes import MAX_NESTING
from support.onnx_models import agreeing, images, parsed, plans
from toy import run_in_child

RECURRENT = """
    g (int64 trips, float[N, 2] x) => (float[N, 2] last, float[T, N, 2] all)
    <float[2, 2] w = {0.5, -1, 2, 0.25}, bool yes = {1}> {
        shift = Relu(x)
        last, all = Loop(trips, yes, x) <body = b (int64 i, bool on, float[N, 2] h)
                                                 => (bool on, float[N, 2] next, float[N, 2] row) {
            product = MatMul(h, w)
            sum = Add(product, shift)
            next = Tanh(sum)
            row = Identity(h)
        }>
    }
"""


def test_a_body_is_native_and_has_one_plan_for_all_trips_and_shapes():
    model = parsed(RECURRENT)
    session = Session(model)
    assert "planned when it first runs" in session.explain()
    for trips, batch in (3, 2), (50, 7), (1, 3):
        agreeing(session, model, trips=np.array(trips), x=images(batch, 2))
    assert len(plans(session)) == 2
    assert "MatMul+Add+Tanh" in session.explain()
    feeds = {"trips": 2, "x": images(2, 2)}
    assert [step.operator for step in session.profile(feeds)] == ["Relu", "Loop"]
    again = pickle.loads(pickle.dumps(session))
    np.testing.assert_equal(again.run(None, feeds), session.run(None, feeds))


def test_a_loop_of_no_trips_gives_copies_and_empty_stacks():
    x = images(3, 2)
    last, rows = Session(parsed(RECURRENT)).run(None, {"trips": 0, "x": x})
    assert (last == x).all()
    assert not np.shares_memory(last, x)
    assert rows.shape == (0, 0, 2)


def test_what_a_loop_carries_may_grow():
    model = parsed("""
        g (float[1] x, int64 most) => (float[N] y) <bool yes = {1}> {
            y = Loop("", yes, x) <body = b (int64 i, bool on, float[] a) => (bool go, float[] b) {
                b = Concat<axis = 0>(a, x)
                length = Size(b)
                go = Less(length, most)
            }>
        }
    """)
    session = Session(model)
    assert session.run(None, {"x": [2], "most": 40})[0].tolist() == [2] * 40
    assert len(plans(session)) == 1


def test_only_the_branch_that_is_taken_is_planned():
    model = parsed("""
        g (bool is_pair, float[N] x) => (float[] y) <int64[2] shape = {1, 2}> {
            y = If(is_pair) <then_branch = a () => (float[] pair) { pair = Reshape(x, shape) },
                             else_branch = b () => (float[] same) { same = Identity(x) }>
        }
    """)
    session = Session(model)
    agreeing(session, model, is_pair=np.array(False), x=images(5))
    agreeing(session, model, is_pair=np.array(True), x=images(2))
    with pytest.raises(dnn.InvalidArguments, match=r"\(If\).*\(Reshape\): cannot reshape \(5,\)"):
        session.run(None, {"is_pair": True, "x": images(5)})


def test_scan_walks_any_axis_either_way():
    model = parsed("""
        g (float[2] start, float[2, T] x) => (float[2] last, float[2, T] y) {
            last, y = Scan(start, x) <
                num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                scan_output_axes = [1], scan_output_directions = [1],
                body = b (float[2] h, float[2] e) => (float[2] next, float[2] row) {
                    next = Add(h, e)
                    row = Mul(h, start)
                }>
        }
    """)
    agreeing(Session(model), model, start=images(2), x=images(2, 5))


def test_scan_of_opset_8_takes_lengths():
    text = """
        g (int64[2] n, float[2, 1] start, float[2, 3, 1] x) => (float[2, 1] z, float[2, 3, 1] y) {
            z, y = Scan(n, start, x) <num_scan_inputs = 1, directions = [1],
                body = b (float[1] h, float[1] e) => (float[1] next, float[1] row) {
                    next = Add(h, e)
                    row = Identity(next)
                }>
        }
    """
    model = parsed(text, opset=8)
    agreeing(Session(model), model, n=np.array([3, 2]), start=images(2, 1), x=images(2, 3, 1))


def test_sequences_and_optionals_are_fed_and_returned():
    model = parsed("""
        g (seq(float[]) xs, optional(float[]) extra) => (seq(float[]) ys, bool has)
        <int64 last = {-1}> {
            x = SequenceAt(xs, last)
            y = Relu(x)
            ys = SequenceInsert(xs, y, last)
            has = OptionalHasElement(extra)
        }
    """)
    session, xs = Session(model), [images(2), images(3, 1)]
    types = [port.type for port in session.get_inputs()]
    assert types == ["seq(tensor(float))", "optional(tensor(float))"]
    assert session.get_outputs()[0].type == types[0]
    ys, has = session.run(None, {"xs": xs})
    np.testing.assert_equal(ys, [xs[0], xs[1].clip(min=0), xs[1]])
    assert (len(xs), has, np.shares_memory(ys[0], xs[0])) == (2, False, False)
    assert session.run(["has"], {"xs": xs, "extra": [1]}) == [True]
    with pytest.raises(dnn.InvalidArguments, match=r"\(SequenceAt\): position"):
        session.run(None, {"xs": []})
    with pytest.raises(dnn.InvalidArguments, match="expected a list"):
        session.run(None, {"xs": xs[0]})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("(i, on, h) => (on, next) { next = Cast<to = 7>(h) }", "what its body carries"),
        ("(i, on) => (on, x) { unused = Relu(x) }", "number of its body's inputs"),
        ("(i, on, h) => (on, next) { next = Relu(nowhere) }", "nothing defines"),
    ],
)
def test_a_wrong_body_is_refused_at_load(body, message):
    text = f'g (int64 n, float[2] x) => (y) {{ y = Loop(n, "", x) <body = b {body}> }}'
    with pytest.raises(dnn.InvalidArguments, match=message):
        Session(parsed(text))


def nested(depth):
    model = parsed("g (bool c, float[1] x) => (y) { y = Identity(x) }")
    plain, graph = parsed("b () => (y) { y = Relu(x) }").graph, model.graph
    for _ in range(depth):
        node = graph.node[0]
        node.op_type, node.input[0] = "If", "c"
        for name in "else_branch", "then_branch":
            graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            graph.CopyFrom(plain)
    return model


def test_nesting_has_a_limit():
    assert Session(nested(MAX_NESTING)).run(None, {"c": True, "x": [-3]})[0] == 0
    for model in nested(MAX_NESTING + 1), nested(100).SerializeToString():
        with pytest.raises(dnn.Unimplemented, match=f"nest more than {MAX_NESTING} deep"):
            Session(model)


@pytest.mark.parametrize(
    "node",
    [
        "SequenceAt(s, s)",
        "Compress(x, s)",
        "Relu(s)",
        "If(o) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>",
        "If(x) <then_branch = a () => (x) {}, else_branch = b () => (o) {}>",
    ],
)
def test_a_container_in_place_of_a_tensor_is_refused_at_load(node):
    with pytest.raises(dnn.InvalidArguments, match=r"seq\(|optional\("):
        Session(parsed(f"g (seq(bool[]) s, optional(bool[]) o, bool x) => (y) {{ y = {node} }}"))


def test_ctrl_c_stops_an_endless_loop():
    source = """
        import os, signal, threading
        import pyonednn as dnn
        from support.onnx_models import parsed
        session = dnn.onnx.Session(parsed('''g (bool c, float[1] x) => (y) {
            y = Loop("", c, x) <body = b (i, on, h) => (on, next) { next = Relu(h) }>
        }'''))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            session.run(None, {"c": True, "x": [1]})
        except KeyboardInterrupt:
            print(session.run(None, {"c": False, "x": [2]})[0])
    """
    assert run_in_child(source) == "[2.]"
