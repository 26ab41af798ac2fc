"""Where half-pixel centres lie. It is all integer arithmetic, which a schedule does as it runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Activate, Combine, Epilogue
from pyonednn.planning.view import View
from pyonednn.primitives.resampling.stage import Sampler, Tap

_BASE = 256
_WHOLE = _BASE**3  # A weight is a multiple of the inverse, so f32 holds it and its complement.
_DIGITS = np.arange(_BASE, dtype=np.uint8).tobytes()


class Centres(NamedTuple):
    """Of one axis."""

    inputs: Size
    outputs: Size

    def nearest(self, s: ScheduleBuilder, output: Word) -> Iterator[list[Tap]]:
        yield [Tap(s.clamp((2 * output + 1) * self.inputs, divisor=2 * self.outputs))]

    def linear(self, s: ScheduleBuilder) -> Sampler:
        """Records a table of weights. An output that lies on an input reads no other."""
        with s.once():
            weights = View.scratch(s, "weights", "f32", (2, self.outputs))
            with s.loop(self.outputs) as output:
                _store(s, self._between(s, output)[1], weights.at((1, output)).with_axes(()))
            left, right = (weights.at((side, 0)).with_axes((1,)) for side in (0, 1))
            complement = Epilogue(left, (Activate("linear", -1, 1),))
            elementwise.apply(s, (self.outputs,), right, complement)

        def taps(s: ScheduleBuilder, output: Word) -> Iterator[list[Tap]]:
            first, share = self._between(s, output)
            both = [Tap(first + side, weights.at((side, output)).address) for side in (0, 1)]
            with s.when(share):
                yield both
            with s.when(1 - share):
                yield both[:1]

        return taps

    def _between(self, s: ScheduleBuilder, output: Word) -> tuple[Word, Word]:
        """The last input that is not past an output, and the next one's share of `_WHOLE`."""
        unit = 2 * self.outputs
        centre = (2 * output + 1) * self.inputs - self.outputs
        first, rest = s.divmod(s.clamp(centre, 0, (self.inputs - 1) * unit), unit)
        return first, s.clamp(rest * _WHOLE, divisor=unit)


def _store(s: ScheduleBuilder, share: Word, dst: View) -> None:
    """`share / _WHOLE`. A kernel reads numbers only from memory, so each digit is looked up."""
    table, shift = s.constant(_DIGITS), Activate("linear", 1 / _BASE)
    rest, low = s.divmod(share, _BASE)
    high, middle = s.divmod(rest, _BASE)
    first, second, third = (View(table + digit, "u8", ()) for digit in (low, middle, high))
    steps = (shift, Combine("add", second), shift, Combine("add", third), shift)
    elementwise.apply(s, (), first, Epilogue(dst, steps))
