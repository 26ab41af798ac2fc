"""Plans a transposed convolution on the stages of the forward one."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Refusal
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.driver import drive
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.layer import Layer, flattened
from pyonednn.primitives.convolution import depthwise
from pyonednn.primitives.convolution.transposed.phases import each_combination, period_of
from pyonednn.primitives.convolution.transposed.stage import PhasesStage
from pyonednn.primitives.convolution.transposed.weights import PhasedWeights, PhaseLayout
from pyonednn.values.geometry import Axis

ChooseLayout: TypeAlias = Callable[[Isa, Product], PhaseLayout]
"""For the weights of one phase. That decides which stage multiplies them."""

_MOST_STAGGERED_SHELVES = 4  # Each is planned in two forms, and a schedule has its limits.


def depthwise_layout(isa: Isa, product: Product) -> PhaseLayout:
    layout = depthwise.choose_layout(isa, product)
    if "weights" in product.attr.zero_points:
        raise Refusal("the weights have zero points")
    return layout


def phased_weights(
    choose: ChooseLayout, isa: Isa, product: Product, axes: Sequence[Axis], given: object = None
) -> PhasedWeights:
    """It is `given`, if that will do. `product` has the whole kernel."""
    periods = tuple([min(period_of(axis), axis.kernel) for axis in axes])
    combinations = list(each_combination(product.kernel, periods))
    of_a_phase = product._replace(
        taps_touch=axes[-1].stride % axes[-1].dilation == 0,
        may_stagger=product.may_stagger and len(combinations) <= _MOST_STAGGERED_SHELVES,
    )
    kernels = [tuple([family.taps for family in families]) for families in combinations]
    layouts = [choose(isa, of_a_phase._replace(kernel=kernel)) for kernel in kernels]
    any_form = PhasedWeights(product.kernel, periods, tuple(layouts))
    return next((form for form in any_form.forms if form == given), any_form)


def multiply_transposed(
    s: ScheduleBuilder, layer: Layer, product: Product, layout: PhasedWeights, weights: Word
) -> None:
    """The layer's src has its axes' outputs, and its epilogue their inputs."""
    if all(axis.is_pointwise for axis in layer.axes):
        layer = flattened(layer)
    drive(s, PhasesStage(s.engine, layer, product, layout, weights), layer.src, layer.epilogue)
