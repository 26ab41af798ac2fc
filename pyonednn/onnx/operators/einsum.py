"""Einsum, as transpositions, sums and one product for each operand after the first."""

import math
import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.sizes import Size
from pyonednn.onnx.graph import Node, Rewriter, Shape, ValueId, broadcast
from pyonednn.onnx.operators.pointwise import BINARY, only_f32
from pyonednn.onnx.operators.products import MATMUL
from pyonednn.onnx.operators.reductions import REDUCTION
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import EXPAND, RESHAPE, TRANSPOSE

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")

Label = str | int
"""A letter, or for an axis of the ellipsis its negative index there."""


class _Equation(NamedTuple):
    inputs: list[list[Label]]
    output: list[Label]
    sizes: dict[Label, Size]


class _Factor(NamedTuple):
    value: ValueId
    labels: list[Label]


def _labels(term: str, rank: int) -> list[Label]:
    before, dots, after = term.partition("...")
    unnamed = rank - len(before + after)
    if unnamed < 0 or (unnamed and not dots):
        raise InvalidArguments(f"the term '{term}' does not suit a tensor of {rank} dims")
    return [*before, *range(-unnamed, 0), *after]


def _parsed(equation: str, shapes: Sequence[Shape]) -> _Equation:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes) or not all(map(_TERM.fullmatch, (*terms, right))):
        raise invalid("equation", equation, f"letters for each of {len(shapes)} inputs")
    inputs = list(map(_labels, terms, map(len, shapes)))
    sizes: dict[Label, Size] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, dim in zip(labels, shape, strict=True):
            (sizes[label],) = broadcast((sizes.get(label, 1),), (dim,))
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        right = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    unnamed = sum(isinstance(label, int) for label in sizes) if "..." in right else 0
    output = _labels(right, len(right.replace("...", "")) + unnamed)
    if len(set(output)) < len(output) or not sizes.keys() >= set(output):
        raise invalid("equation", equation, "an output whose letters differ, and are the inputs'")
    return _Equation(inputs, output, sizes)


def _shape(first: Shape, *others: Shape, equation: str) -> Shape:
    _, output, sizes = _parsed(equation, (first, *others))
    return tuple(sizes[label] for label in output)


class _Contraction(NamedTuple):
    r: Rewriter
    sizes: dict[Label, Size]

    def dims(self, *groups: Sequence[Label]) -> list[Size]:
        return [math.prod(self.sizes[label] for label in group) for group in groups]

    def labelled(self, value: ValueId, labels: list[Label]) -> _Factor:
        shape = [self.sizes[label] for label in labels]
        return _Factor(self.r.add(RESHAPE, value, shape=shape, allowzero=1), labels)

    def arranged(self, x: _Factor, *groups: Sequence[Label]) -> ValueId:
        """With one axis for each group of its labels."""
        order = [x.labels.index(label) for group in groups for label in group]
        turned = self.r.add(TRANSPOSE, x.value, perm=order)
        return self.r.add(RESHAPE, turned, shape=self.dims(*groups), allowzero=1)

    def summed(self, x: _Factor, needed: Container[Label]) -> _Factor:
        axes = [axis for axis, label in enumerate(x.labels) if label not in needed]
        if not axes:
            return x
        sums = self.r.add(REDUCTION, x.value, axes=axes, algorithm="sum")
        return self.labelled(sums, [label for label in x.labels if label in needed])

    def product(self, x: _Factor, y: _Factor, needed: set[Label]) -> _Factor:
        x, y = self.summed(x, needed.union(y.labels)), self.summed(y, needed.union(x.labels))
        rows = [label for label in x.labels if label not in y.labels]
        columns = [label for label in y.labels if label not in x.labels]
        batch = [label for label in x.labels if label in y.labels and label in needed]
        depth = [label for label in x.labels if label not in (*rows, *batch)]
        stacks = [[label] for label in batch]
        pair = self.arranged(x, *stacks, rows, depth), self.arranged(y, *stacks, depth, columns)
        result = self.r.add(MATMUL, *pair) if depth else self.r.add(BINARY, *pair, algorithm="mul")
        return self.labelled(result, [*batch, *rows, *columns])


def _lower(r: Rewriter, node: Node) -> ValueId:
    inputs, output, sizes = _parsed(node.attrs["equation"], list(map(r.graph.shape, node.reads)))
    if any(len(set(labels)) < len(labels) for labels in inputs):
        raise Unimplemented("a diagonal is not supported")
    contraction = _Contraction(r, sizes)
    result, *rest = (
        _Factor(r.add(EXPAND, value, shape=[sizes[label] for label in labels]), labels)
        for value, labels in zip(node.reads, inputs, strict=True)
    )
    for done, factor in enumerate(rest, 2):
        result = contraction.product(result, factor, set(output).union(*inputs[done:]))
    return contraction.arranged(contraction.summed(result, output), *([label] for label in output))


define("Einsum", dtype=only_f32, shape=_shape, lower=_lower)
