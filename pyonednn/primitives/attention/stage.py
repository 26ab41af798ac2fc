"""Attention as one stage: two products on the GEMM, with the row kernel between them.

A task packs one head's keys and values, and then takes its queries a few at a time. It holds their
whole rows of scores, in scratch that stays in its cache.
"""

import struct
from collections.abc import Sequence

from pyonednn.base.integers import round_up
from pyonednn.base.sizes import Size, estimate
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.driver import slices
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.gemm.kernels import Operands, Outputs, VectorGemm
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.stage import GemmStage
from pyonednn.planning.gemm.tiles import Dot
from pyonednn.planning.layer import Layer
from pyonednn.planning.rows import EXP, Rows, Terms
from pyonednn.planning.spans import Region, Span, origin_of, room_for, spread
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.view import Frame, View
from pyonednn.primitives.attention.problem import AttentionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

_ROW_GRANULE = 12  # Tiles of 2, 3, 4, 6 and 12 rows all divide it.
_MOST_ROWS = 96
_SOFTMAX_PASSES = 3  # An exp costs about two.
_ONE = Span.of(1)


class AttentionStage(Stage):
    """Its axes are the batch and the queries."""

    def __init__(
        self,
        engine: Engine,
        problem: AttentionProblem,
        query: View,
        key: View,
        value: View,
        score_steps: Sequence[Combine],
        epilogue: Epilogue,
    ) -> None:
        *batch, queries, self._width = problem.dst.dims
        self._keys, depth = problem.key.dims[-2:]
        self._engine, self._key, self._value = engine, key, value
        self._score_steps = tuple(score_steps)
        self.extents, self.granule = (*batch, queries), (*[None] * len(batch), _ROW_GRANULE)

        self._scores = View(0, "f32", (0, spread(4 * room_for(self._keys)), 4))
        fitting = engine.cpu.l2 // 2 // self._scores.strides[1]
        self._rows = min(max(fitting - fitting % _ROW_GRANULE, _ROW_GRANULE), _MOST_ROWS)
        head = [0] * len(batch)
        scoring = Epilogue(self._scores, _in_head(Epilogue(query, self._score_steps), head).steps)
        self._first = _gemm(engine, queries, _matrix(query, head), scoring, self._keys, depth)
        result = _in_head(epilogue, head)
        self._second = _gemm(engine, queries, self._scores, result, self._width, self._keys)
        self._summing = VectorGemm(engine, Dot.f32, queries, 1)

    def cost(self, block: Block) -> Cost:
        rows, tuning, lanes = block[-1], self._engine.tuning, self._engine.required_isa.lanes
        held, keys = min(rows, self._rows), round_up(estimate(self._keys), lanes)
        stages = (self._first, self._second)
        products = sum(gemm.cost((1, held, estimate(gemm.extents[-1]))).cycles for gemm in stages)
        softmax = _SOFTMAX_PASSES * (held * keys / lanes * tuning.finished_vector + tuning.call)
        packed = sum(4 * estimate(gemm.panels.outputs * gemm.panels.inputs) for gemm in stages)
        return Cost(
            (products + softmax) * rows / held + packed / tuning.copy_rate + 4 * tuning.call
        )

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        held = min(block[-1], self._rows)
        s.note(f"tasks of {block[-1]} queries, which hold the scores of {held} at a time")

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        head, queries = origin_of(region[:-1]), region[-1]
        for gemm, name, matrix in (
            (self._first, "keys", _matrix(self._key, head).with_axes((1, 2))),
            (self._second, "values", _matrix(self._value, head).with_axes((2, 1))),
        ):
            packed = s.scratch(name, gemm.panels.size)
            gemm.panels.pack(s, matrix, packed)
            gemm.use(s, packed)

        keys, columns = (Span.of(n, room_for(n)) for n in (self._keys, self._width))
        with slices(s, queries, min(self._rows, queries.most)) as rows:
            address = s.scratch("scores", rows.most * self._scores.strides[1])
            scores, back = self._scores._replace(address=address), (0, -rows.start, 0)
            steps = _in_head(Epilogue(src, self._score_steps), head).steps
            scoring = Epilogue(scores.at(back), steps)
            self._first.emit(s, (_ONE, rows, keys), _matrix(src, head), scoring)
            softmax = Rows(_ONE, rows, keys)
            softmax.map(s, softmax.below_maximum(s, Terms(scores)).then(EXP), Epilogue(scores))
            dividing = Combine("div", self._denominators(s, rows, scores).at(back))
            result = _in_head(epilogue, head).after(dividing)
            self._second.emit(s, (_ONE, rows, columns), scores.at(back), result)

    def _denominators(self, s: ScheduleBuilder, rows: Span, powers: View) -> View:
        """The product with a column of ones: a chain in the keys' order, which a 0 leaves alone."""
        sums, lanes = View.scratch(s, "denominators", "f32", (1, rows.most, 1)), s.isa.lanes
        ones = s.constant(struct.pack("<f", 1) * lanes)
        operands = Operands(powers.address, 0, powers.strides[1], ones, 0, 4 * lanes, self._keys)
        # The largest power is 1, so only a row that is wholly masked has a smaller sum.
        at_least_one = Epilogue(sums, (Combine("max", View(ones, "f32", (0, 0, 0))),))
        self._summing.call(
            s, operands, Outputs(Frame((0, 0, 0), 0, 1, 2), 1, rows, _ONE, at_least_one)
        )
        return sums


def _matrix(view: View, head: Sequence[Word]) -> View:
    """One head's, as a layer with one row of pixels."""
    return view.at((*head, 0, 0)).with_axes((None, -2, -1))


def _in_head(epilogue: Epilogue, head: Sequence[Word]) -> Epilogue:
    return epilogue.map(lambda view: _matrix(view, head))


def _gemm(
    engine: Engine, rows: Size, src: View, epilogue: Epilogue, outputs: Size, inputs: Size
) -> GemmStage:
    layer = Layer((Axis.pointwise(1), Axis.pointwise(rows)), src, epilogue)
    product = Product(DataType.f32, DataType.f32, PrimitiveAttr(), 1, outputs, inputs)
    panels = Panels("f32", engine.required_isa.lanes, 1, outputs, inputs)
    return GemmStage(engine, layer, product, panels, weights=0)
