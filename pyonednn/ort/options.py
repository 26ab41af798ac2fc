"""The options of a session and of a run. Most only tune ONNX Runtime, and are merely kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from pyonednn.base.parsing import parse_int
from pyonednn.base.sizes import MAX_DIM
from pyonednn.onnx.load.messages import pb
from pyonednn.ort import errors
from pyonednn.ort.binding import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


# With slots, a misspelt option is an error, as it is in ONNX Runtime.
@dataclass(slots=True, kw_only=True, eq=False)
class _Options:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def _add_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions(_Options):
    terminate: bool = False
    """Makes the runs that have these options raise `Fail`. Another thread may set it."""
    only_execute_path_to_fetches: bool = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions(_Options):
    intra_op_num_threads: int = 0
    """The engine's threads. With 0 or less, it has its default."""
    optimized_model_filepath: str = ""
    """Gets a copy of the model, since plans are never saved."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _dims_by_name: dict[str, int] = field(default_factory=dict, repr=False)
    _dims_by_denotation: dict[str, int] = field(default_factory=dict, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, repr=False)

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims_by_name[name] = parse_int("size", size, 0, MAX_DIM)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._dims_by_denotation[denotation.lower()] = parse_int("size", size, 0, MAX_DIM)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's initializer of that name."""
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        self._initializers.update(zip(names, values, strict=True))

    def register_custom_ops_library(self, path: str) -> None:
        raise errors.NotImplemented(f"{path}: custom operators run only in ONNX Runtime itself")

    def _edit(self, graph: pb.GraphProto) -> None:
        """Gives the graph its overridden dims and initializers."""
        for info in (*graph.input, *graph.output):
            for dim in info.type.tensor_type.shape.dim:
                self._override(dim)
        for tensor in graph.initializer:
            if value := self._initializers.get(tensor.name):
                from onnx.numpy_helper import from_array  # It brings in all of onnx.

                tensor.CopyFrom(from_array(value.numpy(), tensor.name))

    def _override(self, dim: pb.TensorShapeProto.Dimension) -> None:
        by_name = self._dims_by_name.get(dim.dim_param)
        for size in (by_name, self._dims_by_denotation.get(dim.denotation.lower())):
            if size is None:
                continue
            if dim.HasField("dim_value") and 0 <= dim.dim_value != size:
                raise errors.InvalidArgument(
                    f"sess_options: the dim {dim.denotation!r} is {dim.dim_value}, "
                    f"and cannot be overridden by {size}"
                )
            dim.dim_value = size
