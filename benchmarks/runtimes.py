"""The libraries that run a whole network, each in a process of its own."""

import functools
import importlib.util
import re
import statistics
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import models
from benchmarks.models.inputs import INPUT, Feed
from benchmarks.process import Process, time_call, time_calls
from benchmarks.table import VoidMeasurement

Logits = NDArray[np.float32]
Infer = Callable[[Feed], Any]

# Long enough for sleeping threads to wake and settle on their cores.
WARM_UP_SECONDS = 0.02
TURN_SECONDS = 0.05
# ONNX Runtime's saturating sums stay above this. A side that falls short has run something else.
LEAST_CORRELATION = 0.8

_infer: Infer  # The state of a runtime's process.


class Runtime(ABC):
    # What to import before the clock starts.
    module: ClassVar[str]

    def convert(self, model: Path) -> Path:
        """The file that `load` takes for an ONNX model."""
        return model

    @abstractmethod
    def load(self, model: Path, threads: int) -> Infer: ...


@dataclass(frozen=True)
class Pyonednn(Runtime):
    max_isa: str | None = None
    module = "pyonednn.onnx"

    def load(self, model: Path, threads: int) -> Infer:
        import pyonednn as dnn

        session = dnn.onnx.Session(model, dnn.Engine(self.max_isa, threads))
        return lambda feed: session.run(None, feed)[0]


@dataclass(frozen=True)
class OnnxRuntime(Runtime):
    # Without VNNI, its default kernels saturate.
    exact: bool = False
    # Unoptimized, it executes the graph as written.
    optimized: bool = True
    module = "onnxruntime"

    def load(self, model: Path, threads: int) -> Infer:
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.x64quantprecision", str(int(self.exact)))
        if not self.optimized:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda feed: session.run(None, feed)[0]


@dataclass(frozen=True)
class OpenVino(Runtime):
    # Else it computes in bf16 on a CPU that has that type.
    in_f32: bool = False
    module = "openvino"

    def load(self, model: Path, threads: int) -> Infer:
        import openvino

        config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        # The cores that we are given may be two hyperthreads, of which it would use one.
        config["ENABLE_HYPER_THREADING"] = True
        if self.in_f32:
            config["INFERENCE_PRECISION_HINT"] = "f32"
        request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
        return lambda feed: request.infer(feed, share_inputs=True)[0]


@dataclass(frozen=True)
class PyTorch(Runtime):
    engine: str
    module = "torch"

    def convert(self, model: Path) -> Path:
        return models.as_torchscript(model, self.engine)

    def load(self, model: Path, threads: int) -> Infer:
        import torch

        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        torch.backends.quantized.engine = self.engine
        warnings.filterwarnings("ignore", ".*deprecated")
        network = torch.jit.load(model)
        return lambda feed: network(torch.from_numpy(feed[INPUT])).numpy()


OURS, ORT, ORT_EXACT, OPENVINO = "Ours", "ORT", "ORT exact", "OpenVINO"
PYTORCH, PYTORCH_ONEDNN = "PyTorch", "PyTorch onednn"
RUNTIMES: dict[str, Runtime] = {
    OURS: Pyonednn(),
    ORT: OnnxRuntime(),
    ORT_EXACT: OnnxRuntime(exact=True),
    OPENVINO: OpenVino(),
    PYTORCH: PyTorch("x86"),
    PYTORCH_ONEDNN: PyTorch("onednn"),
}


def has_pytorch() -> bool:
    return importlib.util.find_spec(PyTorch.module) is not None


class Loaded(NamedTuple):
    seconds: float
    """From the file to the first answer, since a library may put work off until then."""
    peak_bytes: int
    """The whole process's, the interpreter and the library included."""
    first_run_seconds: float


class Runner(Process):
    """Holds one runtime and one model."""

    def __init__(self, runtime: Runtime, model: Path, threads: int, feed: Feed) -> None:
        super().__init__(threads)
        try:
            self.loaded = self.call(_load, runtime, runtime.convert(model), threads, feed)
        except BaseException:
            self.__exit__()
            raise

    def logits(self, feeds: Sequence[Feed]) -> Logits:
        return self.call(_logits, feeds)

    def take_turn(self, feed: Feed) -> float:
        """Seconds for one inference."""
        return self.call(_take_turn, feed)

    def time_once(self, feed: Feed) -> float:
        """Seconds for a single inference, with no warm-up."""
        return self.call(_time_once, feed)

    def resident_bytes(self) -> int:
        return self.call(_memory, "VmRSS")


def logits_of(runtime: Runtime, model: Path, feeds: list[Feed]) -> Logits:
    with Runner(runtime, model, 1, feeds[0]) as runner:
        return runner.logits(feeds)


def relative_error(logits: Logits, expected: Logits) -> float:
    return float(np.linalg.norm(logits - expected) / np.linalg.norm(expected))


def require_agreement(our_side: Runner, onnx_runtime: Runner, feed: Feed) -> None:
    ours, peer = our_side.logits([feed]), onnx_runtime.logits([feed])
    if ours.shape != peer.shape:
        raise VoidMeasurement(f"our output is {ours.shape}, and ONNX Runtime's {peer.shape}")
    if not (correlation := np.corrcoef(ours.ravel(), peer.ravel())[0, 1]) >= LEAST_CORRELATION:
        raise VoidMeasurement(f"our output and ONNX Runtime's correlate by {correlation:.2f}")


def _load(runtime: Runtime, model: Path, threads: int, feed: Feed) -> Loaded:
    global _infer
    importlib.import_module(runtime.module)
    start = time.perf_counter()
    _infer = runtime.load(model, threads)
    first_run = _time_once(feed)
    seconds = time.perf_counter() - start
    _infer(feed)  # ONNX Runtime plans its arena in the first run, and makes it in the second.
    return Loaded(seconds, _memory("VmHWM"), first_run)


def _memory(field: str) -> int:
    (kib,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kib)


def _time_once(feed: Feed) -> float:
    return time_call(functools.partial(_infer, feed))


def _logits(feeds: Sequence[Feed]) -> Logits:
    return np.concatenate([_infer(feed) for feed in feeds])


def _take_turn(feed: Feed) -> float:
    run = functools.partial(_infer, feed)
    time_calls(run, WARM_UP_SECONDS)
    return statistics.median(time_calls(run, TURN_SECONDS))
