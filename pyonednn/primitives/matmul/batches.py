"""The GEMM's stage for a batch of weights: a task takes its part of one matrix."""

from pyonednn.base.sizes import estimate
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.stage import GemmStage
from pyonednn.planning.layer import Layer
from pyonednn.planning.spans import Region, Span, origin_of, room_for
from pyonednn.planning.stage import Block, Cost
from pyonednn.planning.view import View
from pyonednn.values.engine import Engine


class PackedBatch(GemmStage):
    """`matrices` has the address of each one's panels, on the layer's first axes."""

    def __init__(
        self, engine: Engine, layer: Layer, product: Product, panels: Panels, matrices: View
    ) -> None:
        super().__init__(engine, layer, product, panels, matrices.address)
        self.matrices = matrices

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        self.note(s, block)

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        self.use(s, self.matrices.at(origin_of(region)[: len(self.matrices.strides)]).address)
        super().emit(s, region, src, epilogue)


class PackingBatch(GemmStage):
    """For small plain matrices, which a task packs for itself, so that they stay in its cache.

    `matrices` has the layer's first axes, then N and K. A task has all columns.
    """

    last_axis_first = False

    def __init__(
        self, engine: Engine, layer: Layer, product: Product, panels: Panels, matrices: View
    ) -> None:
        super().__init__(engine, layer, product, panels, 0)
        self.matrices = matrices
        self.extents, self.granule = (*self.extents[:-1], 1), (*self.granule[:-1], 1)

    def _with_columns(self, block: Block) -> Block:
        return (*block[:-1], estimate(self.panels.outputs))

    def cost(self, block: Block) -> Cost:
        cycles, working_set, _ = super().cost(self._with_columns(block))
        tuning, nbytes = self.engine.tuning, 4 * estimate(self.panels.terms * self.panels.outputs)
        return Cost(cycles + nbytes / tuning.copy_rate + tuning.call, working_set)

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        self.note(s, self._with_columns(block))
        s.note("weights are reordered at every call, each matrix by the tasks that multiply it")

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        batch, columns = origin_of(region)[: len(self.matrices.strides) - 2], self.panels.outputs
        packed = s.scratch("packed_weights", self.panels.size)
        self.panels.pack(s, self.matrices.at((*batch, 0, 0)).with_axes((-2, -1)), packed)
        self.use(s, packed)
        super().emit(s, (*region[:-1], Span.of(columns, room_for(columns))), src, epilogue)
