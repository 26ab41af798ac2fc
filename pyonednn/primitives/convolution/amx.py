"""Direct convolution on AMX tiles, wherever the channels fill one."""

import dataclasses

from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Implementation, Plan, Refusal
from pyonednn.planning.tiling import even_size
from pyonednn.primitives.convolution import arithmetic, direct
from pyonednn.primitives.convolution.multipliers import TILE_ROWS
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine

_TILE_ROW_BYTES = 64


def _tile_steps(steps: int) -> int:
    """One shape serves all of a run. Unless a fair size divides it, zeros pad the run."""
    divisors = (size for size in range(TILE_ROWS, TILE_ROWS // 2, -1) if steps % size == 0)
    return next(divisors, even_size(steps, TILE_ROWS))


def init_conf(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    if not problem.is_int8 and problem.src.dtype != "bf16":
        raise Refusal(f"tiles multiply int8 and bf16, not {problem.src.dtype}")
    panels = arithmetic.choose_panels(engine.required_isa, problem, attr)
    if panels.dtype == "s16":
        raise Refusal("a src zero point for each channel needs 16-bit products")
    inputs = _TILE_ROW_BYTES // problem.src.dtype.size
    if problem.inputs < inputs or problem.outputs < panels.lanes:
        raise Refusal(f"a tile takes {inputs} input and {panels.lanes} output channels of a group")
    tiled = dataclasses.replace(panels, joined_taps=1)
    tiled = dataclasses.replace(tiled, tile_steps=_tile_steps(tiled.steps))
    plan = direct.plan_on(tiled, problem, attr, engine)
    if denial := engine._request_amx():  # Last, since a grant changes the process.
        raise Refusal(denial)
    return plan


AMX = Implementation("amx", init_conf, (Isa.avx512_core_amx,))
