"""The schedule builder and the executor: what loop nests they express, and what they refuse."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.execution.schedule import Expr, ScheduleBuilder
from toy import ADD, Kernel, Recorder, engine_with, f32, peek, toy

THREE = Kernel("three", "x y z")


def record(build, threads=1):
    """The calls that the schedule of `build(s)` makes."""
    recorder = Recorder()
    toy(build=lambda s, _: build(s), engine=engine_with(recorder, threads)).execute()
    return recorder


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("counts", [(2, 3, 4), (1, 5, 1), (3, 1, 2), (1, 1, 1), (2, 0, 3)])
def test_a_3d_nest_visits_each_index_in_order(counts, parallel):
    def build(s):
        with s.loops(*counts, parallel=parallel) as (x, y, z):
            s.call(THREE, z=z, x=x, y=y)

    assert record(build, 3).words == [list(i) for i in itertools.product(*map(range, counts))]


@settings(max_examples=settings().max_examples * 3 // 5)
@given(*[st.integers(-20, 20)] * 4, st.integers(1, 9))
def test_run_time_arithmetic_is_pythons(factor, offset, lo, hi, divisor):
    def build(s):
        with s.loop(7) as i:
            value = offset - i * factor
            quotient, rest = s.divmod(value, divisor)
            s.call(THREE, x=quotient, y=rest, z=s.clamp(value, lo, hi + i, divisor))

    values = [(i, offset - i * factor) for i in range(7)]
    expected = [[*divmod(v, divisor), min(max(v // divisor, lo), hi + i)] for i, v in values]
    assert record(build).words == expected


def test_what_is_known_is_folded():
    s = ScheduleBuilder(dnn.Engine(threads=4))
    src = s.buffer("src")
    with s.loops(1, 1, parallel=True) as indices:
        assert indices == (0, 0)
    assert (s.min(3, 5), s.divmod(-7, 2), s.clamp(9, 0, 3, divisor=2)) == (3, (-4, 1), 3)
    assert ((src + 8) - src, src * 0) == (8, 0)
    assert isinstance(src * np.int64(2), Expr)
    with s.when(0):
        s.call(THREE, x=0, y=0, z=0)
    assert s.finish().nodes == ()


def test_when_and_counts_known_only_at_run_time():
    def build(s):
        with s.loop(4) as i, s.when(i - 1), s.loop(i, parallel=True) as j:
            s.call(THREE, x=i, y=j, z=2**40 * j)

    assert record(build, 2).words == [[i, j, 2**40 * j] for i in (2, 3) for j in range(i)]


def test_read_clamps_a_signed_word():
    def build(s):
        table = s.constant(np.array([-9, -2, 5, 2**31 - 1], np.int32).tobytes())
        with s.loop(4) as i:
            s.call(THREE, x=s.read(table + 4 * i, -3, 10), y=0, z=0)

    assert [words[0] for words in record(build).words] == [-3, -2, 5, 10]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_split_reduction(threads):
    rows, width, chunk = 23, 9, 4
    tasks, row_bytes = -(-rows // chunk), 4 * width

    def build(s, _):
        src, dst = s.buffer("src"), s.buffer("dst")
        partials, zeros = s.scratch("partials", tasks * row_bytes), s.constant(bytes(row_bytes))

        def sum_rows(out, first, count):
            s.call(ADD, dst=out, a=zeros, b=zeros, b_step=4, count=width)
            with s.loop(count) as row:
                s.call(ADD, dst=out, a=out, b=first + row * row_bytes, b_step=4, count=width)

        with s.loop(tasks, parallel=True) as task:
            count = s.min(chunk, rows - task * chunk)
            sum_rows(partials + task * row_bytes, src + task * chunk * row_bytes, count)
        sum_rows(dst, partials, tasks)

    x = np.arange(rows * width, dtype=np.float32).reshape(rows, width)
    engine = dnn.Engine(threads=threads)
    total = toy(src=f32(rows, width), dst=f32(width), build=build, engine=engine).execute(src=x)
    np.testing.assert_array_equal(total, x.sum(axis=0))


@pytest.mark.parametrize("dims", list(itertools.product((1, 3), (1, 4), (1, 5))))
def test_a_broadcast_operand(dims):
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    operand = np.random.default_rng(0).random(dims, np.float32)
    image, row, step = np.broadcast_to(operand, x.shape).strides

    def build(s, _):
        with s.loops(3, 4, parallel=True) as (n, y):
            at = (n * 4 + y) * 20
            b = s.buffer("post_ops.0") + n * image + y * row
            s.call(ADD, dst=s.buffer("dst") + at, a=s.buffer("src") + at, b=b, b_step=step, count=5)

    attr = dnn.PrimitiveAttr(post_ops=dnn.PostOps().binary("add", f32(*dims)))
    add = toy(src=f32(3, 4, 5), dst=f32(3, 4, 5), build=build, attr=attr)
    np.testing.assert_array_equal(add.execute(src=x, post_ops={0: operand}), x + operand)


def test_scratch_is_booked_for_the_threads_that_can_run():
    s = ScheduleBuilder(dnn.Engine(threads=8))
    with s.on_one_thread():
        s.scratch("band", 100)
    s.scratch("band", 1)
    with s.loop(3, parallel=True), s.loop(50):
        pass
    scratchpad = s.finish().scratchpad
    assert [(r.name, r.offset, r.copies) for r in scratchpad.regions] == [
        ("band", 0, 3),
        ("band#2", 384, 1),
    ]
    assert scratchpad.size == 448


def test_an_invoker_is_told_the_running_threads_memory():
    def build(s):
        with s.on_one_thread():
            own = s.scratch("own", 100)
        shared = s.scratch("shared", 7)
        with s.loop(5, parallel=True):
            s.call(THREE, x=own, y=shared, z=s.constant(b"abc"))

    calls = record(build, threads=2)
    first = calls.words[0][0]
    assert [words[0] - first for words in calls.words] == [0, 128, 0, 128, 0]
    for (own, shared, data), regions in calls:
        assert regions == [
            (own, 100, True, b"\xff" * 100),
            (shared, 7, True, b"\xff" * 7),
            (data, 3, False, None),
        ]
        assert own % 64 == shared % 64 == data % 64 == 0


def test_an_invoker_gets_the_code_and_its_exception_comes_through():
    def invoker(address, size, isa, words, regions):
        raise LookupError(peek(address, size, np.uint8).tobytes(), isa)

    def build(s, _):
        with s.loop(2, parallel=True):
            s.call(Kernel("amx", "", "90c3", isa=0xFEF))

    with pytest.raises(LookupError) as caught:
        toy(build=build, engine=engine_with(invoker, 2)).execute()
    assert caught.value.args == (b"\x90\xc3", 0xFEF)


def test_programming_errors_are_caught_while_building():
    s = ScheduleBuilder(dnn.Engine(threads=2))
    with pytest.raises(TypeError, match=r"missing words \['z'\], unknown words \['w'\]"):
        s.call(THREE, x=0, y=0, w=0)
    with s.loop(3) as i:
        inner = s.min(i, 1)
        with pytest.raises(TypeError, match="no value until"):
            bool(i)
        with pytest.raises(TypeError):
            i * i
    for escaped in (i, inner):
        with pytest.raises(ValueError, match="outside the block"):
            s.call(THREE, x=escaped, y=0, z=0)
    late = s.scratch("late", 4)
    with s.once(), pytest.raises(ValueError, match="only the rest of the schedule"):
        s.call(THREE, x=late, y=0, z=0)


def test_a_parallel_loop_inside_another_stays_on_its_thread_with_scratch_of_its_own():
    s = ScheduleBuilder(dnn.Engine(threads=2))
    with s.loop(2, parallel=True), s.loop(3, parallel=True):
        s.call(THREE, x=s.scratch("own", 8), y=0, z=0)
    schedule = s.finish()
    assert schedule.listing().count("parallel") == 1
    assert [region.copies for region in schedule.scratchpad.regions] == [2]


def test_the_setup_runs_first_and_names_what_it_reads():
    def build(s):
        s.call(THREE, x=1, y=0, z=0)
        with s.once():
            s.call(THREE, x=2, y=0, z=0)
        with s.loop(2), s.once():
            s.call(THREE, x=3, y=0, z=0)

    assert [words[0] for words in record(build).words] == [2, 1, 3, 3]
    s = ScheduleBuilder(dnn.Engine(threads=1))
    with s.once():
        s.call(THREE, x=s.buffer("scales.src"), y=s.scratch("folded", 70), z=0)
    s.call(THREE, x=s.buffer("src"), y=s.scratch("band", 8), z=0)
    schedule = s.finish()
    assert schedule.setup_reads == {"scales.src"}
    assert (schedule.scratchpad.prepared_bytes, schedule.scratchpad.scratch_bytes) == (128, 64)


def test_the_listing_reads_like_the_loop_nest():
    s = ScheduleBuilder(dnn.Engine(threads=2))
    with s.loop(3, parallel=True) as i:
        s.call(THREE, x=s.buffer("src") + 64 * i, y=s.min(10 - 4 * i, 4), z=0)
    assert s.finish().listing().splitlines() == [
        "parallel for i1 in range(3):",
        "  v3 = min(-4*i1 + 10, 4)",
        "  three(x=src + 64*i1, y=v3)",
    ]
