"""Chooses the order in memory of a new tensor's axes. It affects speed alone."""

from collections.abc import Sequence

from pyonednn.base.sizes import estimate, same
from pyonednn.onnx.graph import Graph, Layout, Node, ValueId
from pyonednn.onnx.operators.views import TRANSPOSE


class AxisOrders:
    """Images are channels-last. What is worked on in rows, such as a text's tokens, is not."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers = graph, graph.readers()
        self._after_rows: set[ValueId] = set()
        for node in graph.nodes:
            if _works_on_rows(node) or not (
                node.op.slides or self._after_rows.isdisjoint(node.reads)
            ):
                self._after_rows.update(node.outputs)

    def of(self, value: ValueId, writer: Node, sources: Sequence[Layout]) -> Sequence[int] | None:
        """Outermost first, or None for row-major. `sources` are those of the writer's inputs."""
        shape, readers = self._graph.shape(value), list(filter(None, self._readers[value]))
        rank = len(shape)
        # The caller gets it row-major, and a kernel transposes far faster than NumPy's copy.
        if rank < 3 or not readers:
            return None
        channels_last = (0, *range(2, rank), 1)
        if writer.op.slides:
            return channels_last
        if _works_on_rows(writer):
            return _as_transposed(readers, rank)
        if rank == 3 or any(map(_works_on_rows, readers)):
            return None
        if value not in self._after_rows or any(reader.op.slides for reader in readers):
            return channels_last
        for source in sources:
            if len(source.shape) == rank and all(map(same, source.shape, shape)):
                return sorted(range(rank), key=lambda axis: -estimate(source.strides[axis]))
        return None


def _works_on_rows(node: Node) -> bool:
    return node.op.along_rows and node.attrs.get("axis", -1) == -1


def _as_transposed(readers: Sequence[Node], rank: int) -> Sequence[int] | None:
    """Rows go where a transposition wants them. So attention's heads can be joined by a view."""
    order = readers[0].attrs.get("perm") if readers[0].op is TRANSPOSE else None
    return [axis % rank for axis in order] if order and order[-1] == rank - 1 else None
