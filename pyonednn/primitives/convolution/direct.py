"""Direct convolution: the GEMM over the kernel's taps, on vector registers or on AMX."""

from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.gemm.arithmetic import Product, choose_amx_panels, choose_panels
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.stage import multiply
from pyonednn.planning.layer import flattened
from pyonednn.primitives.convolution.layer import convolution_layer, product_of
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


def choose_layout(isa: Isa, product: Product, given: object = None) -> Panels:
    if isa is Isa.avx512_core_amx:
        return choose_amx_panels(isa, product)
    return choose_panels(isa, product, given)


def panels_for(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Panels:
    return choose_layout(engine.required_isa, product_of(problem, attr), problem.weights.packed)


def _weights_desc(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> MemoryDesc:
    return panels_for(problem, attr, engine).resolving(problem.weights)


def init_conf(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, panels = ScheduleBuilder(engine), panels_for(problem, attr, engine)
    weights_desc, weights = panels.provide(s, problem.weights)
    with convolution_layer(s, problem, attr) as layer:
        if 0 not in problem.dst.dims:
            multiply(s, flattened(layer), product_of(problem, attr), panels, weights)
    return Plan(problem.descs(weights_desc), s.finish(), ConvolutionAlgorithm.direct)


DIRECT = Implementation("direct", init_conf, weights_desc=_weights_desc)
AMX = Implementation("amx", init_conf, (Isa.avx512_core_amx,), _weights_desc)
