"""The record that holds all that is known of one operator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from pyonednn.onnx.graph.layout import Layout
from pyonednn.onnx.graph.tensors import Shape, ValueId, broadcast, common_type


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """A rule takes a node's inputs by position, None for an absent one, and its attrs by keyword.

    For several outputs it returns a list. An operator that is only a way to write others, such
    as Gemm, has `load` and nothing else, and no node of the graph has it.
    """

    name: str
    _: KW_ONLY

    # Import
    load: Callable[..., ValueId | Sequence[ValueId]] | None = None
    """`load(builder, *values, **attributes)` adds nodes. Its signature checks the model's node.

    Without it, the node is added as it stands, and the signature is that of `shape`, or else that
    of `evaluate`.
    """
    parameters: Mapping[int, str] = field(default_factory=dict)
    """The inputs, by position, that become attrs. The rules get each as a list of sizes."""

    # Rules
    dtype: Callable[..., Any] = common_type
    """On dtypes. It refuses those that do not suit. With `interpret`, one may be a `Container`."""
    shape: Callable[..., Shape | list[Shape]] = broadcast
    """On shapes, whose dims may be open. It refuses those that do not suit."""
    evaluate: Callable[..., Any] | None = None
    """On arrays, with the same bits on every CPU. The results may be views of the inputs."""
    interpret: Callable[..., Any] | None = None
    """In place of `shape` and `evaluate`, where no plan can know the results' shapes. It takes
    values of any type, and runs between two segments."""
    on_sizes: Callable[..., Any] | None = None
    """On small arrays whose elements are sizes, for shape arithmetic. None if it cannot tell."""
    lower: Callable[..., ValueId | None] | None = None
    """`lower(rewriter, node)` replaces a node that has its types, or returns None to keep it.

    Which nodes it adds around a quantization may depend on ranks, but on no dim.
    """
    view: Callable[..., list[Layout] | None] | None = None
    """`view(node, graph, layout)` finds the outputs within the first input, if they are there."""
    primitive: Callable[..., Any] | None = None
    """`primitive(node, graph)` gives a `PrimitiveRequest`. The node then runs as generated code,
    and can dequantize, have an epilogue and quantize."""
    terms: Callable[..., float] | None = None
    """`terms(result, *inputs)`, on shapes: the products in each element of a result, on average."""

    # Traits
    is_product: bool = False
    """Its second input is weights."""
    dequantizes: bool = True
    """Its primitive can read quantized inputs."""
    along_rows: bool = False
    """It works along the last axis, or along `attrs["axis"]`, which should be innermost."""
    slides: bool = False
    """It slides `attrs["window"]` over its first input."""
    concatenates: bool = False
    """It joins its inputs along `attrs["axis"]`."""
    reshapes: bool = False
    """Its output has the elements of its input, in the same row-major order."""
    selects: bool = False
    """It only picks elements of its first input, at most by their order, so it may do so on
    quantized ones."""
    gathers: bool = False
    """It reads only as much of its first input as it writes."""
    broadcasts: bool = False
    """It only repeats elements, so that as a constant its output takes no memory."""
    reads_contents: bool = True
    """If not, its inputs count only by their shapes, which `on_sizes` gets in their place."""
    constant_inputs: tuple[int, ...] = ()
    """The inputs whose values a plan is made for, though they decide no shape."""
    is_foldable: bool = True
    """`interpret` may run at load, if the inputs are constant."""
    is_reproducible: bool = True
    """`interpret` gives the same bits on every CPU and in every run."""

    def interpreted(self, values: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        """A value for each output."""
        assert self.interpret
        with np.errstate(all="ignore"):
            results = self.interpret(*values, **attrs)
        return results if isinstance(results, list) else [results]

    def __repr__(self) -> str:
        return self.name
