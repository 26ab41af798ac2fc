"""A toy primitive on hand-assembled kernels, to test the runtime apart from the generators."""

import ctypes
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pyonednn as dnn
from pyonednn import _native
from pyonednn.base.cpu import Cpu
from pyonednn.execution.arguments import Tensor, attr_arguments
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.primitive import OptionalTensorDesc, Primitive, PrimitiveDesc, TensorDesc
from pyonednn.execution.schedule import ScheduleBuilder


class Kernel:
    """A conf whose code is given in hexadecimal."""

    def __init__(self, name, words, code="c3", isa=0x1):
        self._spec = _native.KernelSpec(name, isa, words.split(), bytes.fromhex(code))

    def spec(self):
        return self._spec


# dst[i] = a[i] + b[i * b_step / 4] in f32, for a positive count.
ADD = Kernel(
    "add",
    "dst a b b_step count",
    "488b37 488b5708 4c8b4710 488b4f20"  # mov rsi, dst; mov rdx, a; mov r8, b; mov rcx, count
    "f30f1002 f3410f5800 f30f1106"  # next: movss xmm0, [rdx]; addss xmm0, [r8]; movss [rsi], xmm0
    "4883c604 4883c204 4c034718"  # add rsi, 4; add rdx, 4; add r8, b_step
    "48ffc9 75e2 c3",  # dec rcx; jnz next; ret
)

# Stores MXCSR and the thread's id at `out`, then waits for `parties` calls to reach `counter`.
MEET = Kernel(
    "meet",
    "out counter parties patience",
    "488b37 0fae1e"  # mov rsi, out; stmxcsr [rsi]
    "b8ba000000 0f05 894604"  # mov eax, SYS_gettid; syscall; mov [rsi + 4], eax
    "488b5708 f0ff02"  # mov rdx, counter; lock inc dword [rdx]
    "8b4710 488b4f18"  # mov eax, parties; mov rcx, patience
    "3902 7d05 48ffc9 75f7 c3",  # wait: cmp [rdx], eax; jge done; dec rcx; jnz wait; done: ret
)


@dataclass(frozen=True)
class ToyProblem:
    """`dst = src + 1` by the reference. `build(s, descs)` writes whatever schedule a test wants."""

    descs: tuple[tuple[str, dnn.MemoryDesc], ...]
    build: Callable

    def arguments(self, descs, attr):
        for name, desc in descs.items():
            if name == "dst":
                sums = attr.post_ops.has_sum
                yield Tensor(name, desc, output=True, in_place=("src",), accumulates=sums)
            else:
                yield Tensor(name, desc, output=name.startswith("diff_"), hint=f"mind {name}")
        yield from attr_arguments(attr, descs)

    def reference_descs(self):
        return dict(self.descs)

    def run_reference(self, attr, *, src, scales, zero_points, post_ops, dst=0):
        shift = sum(np.sum(operand) for operand in post_ops.values())
        return (src - zero_points.get("src", 0)) * scales.get("src", 1) + 1 + dst + shift


def init_conf(problem, attr, engine):
    s, descs = ScheduleBuilder(engine), dict(problem.descs)
    problem.build(s, descs)
    return Plan(descs, s.finish())


def increment(s, descs):
    """`dst = src + 1` for a dense f32 matrix, a row at a time through per-thread scratch."""
    rows, width = descs["src"].dims
    half = {"b": s.constant(np.float32(0.5).tobytes()), "b_step": 0, "count": width}
    s.note("a row per task")
    with s.loop(rows, parallel=True) as y:
        row = s.scratch("row", 4 * width)
        s.call(ADD, dst=row, a=s.buffer("src") + y * 4 * width, **half)
        s.call(ADD, dst=s.buffer("dst") + y * 4 * width, a=row, **half)


def nothing(s, descs):
    """An empty schedule."""


TOY = Implementation("toy", init_conf, ("sse41",))


class Toy(Primitive):
    class PrimitiveDesc(PrimitiveDesc):
        src_desc = TensorDesc()
        bias_desc = OptionalTensorDesc()
        dst_desc = TensorDesc()

        def __init__(self, *, build=increment, impls=(TOY,), attr=None, engine=None, **descs):
            super().__init__(ToyProblem(tuple(descs.items()), build), impls, attr, engine, "toy")


def toy(**keywords):
    return Toy(Toy.PrimitiveDesc(**keywords))


def f32(*dims):
    return dnn.MemoryDesc(dims, "f32")


def engine_with(invoker, threads=1):
    return dnn.Engine._with(Cpu.host(), invoker, threads=threads)


class Recorder(list):
    """An invoker that runs nothing, and keeps each call's words and regions."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __call__(self, code, size, isa, words, regions):
        self.append((words, regions))

    @property
    def words(self):
        return [words for words, _ in self]


def peek(address, count, dtype):
    """A copy of the `count` values at `address`."""
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype)


def run_in_child(source):
    """Runs `source` in a new interpreter with this module's names, and returns what it printed."""
    paths = [Path(__file__).parent, Path(dnn.__file__).parent.parent]
    child = subprocess.run(
        [sys.executable, "-c", "from toy import *\n" + textwrap.dedent(source)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert child.returncode == 0, child.stderr
    return child.stdout.strip()


def meeting(parties, patience=2**34):
    """A callable whose `parties` tasks wait for each other, and give their (MXCSR, thread id)."""

    def build(s, descs):
        with s.loop(parties, parallel=True) as task:
            out, counter = s.buffer("dst") + 8 * task, s.buffer("dst") + 8 * parties
            s.call(MEET, out=out, counter=counter, parties=parties, patience=patience)

    desc = dnn.MemoryDesc((parties + 1, 2), "s32")
    primitive = toy(dst=desc, build=build, engine=dnn.Engine(threads=parties))
    return lambda: primitive.execute(dst=np.zeros(desc.dims, np.int32))[:-1]
