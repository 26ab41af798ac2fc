"""`InferenceSession`: ONNX Runtime's arguments and exceptions around a `Session`."""

import copy
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pyonednn.base.errors import Error, InvalidArguments, Unimplemented
from pyonednn.onnx import NodeArg, Session
from pyonednn.onnx.load import model_file
from pyonednn.onnx.load.messages import pb
from pyonednn.onnx.run.interface import Port
from pyonednn.onnx.run.routine import before_body
from pyonednn.ort import errors
from pyonednn.ort.binding import IOBinding, OrtValue
from pyonednn.ort.environment import CPU_PROVIDER, ProviderOptions, Providers, check_providers
from pyonednn.ort.options import RunOptions, SessionOptions
from pyonednn.values.engine import Engine

# Before this IR version, every initializer had to be listed as an input.
_FIRST_IR_WITH_DEFAULTS = 4
_NO_VERSION = 2**63 - 1


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]

    @staticmethod
    def of(model: pb.ModelProto) -> "ModelMetadata":
        return ModelMetadata(
            model.producer_name,
            model.graph.name,
            model.graph.doc_string,
            model.domain,
            model.doc_string,
            model.model_version if model.HasField("model_version") else _NO_VERSION,
            {entry.key: entry.value for entry in model.metadata_props},
        )


class InferenceSession:
    """Runs a model, given as a path or as bytes. Several threads may call `run`."""

    def __init__(
        self,
        path_or_bytes: model_file.ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **tuning: object,
    ) -> None:
        check_providers(providers, provider_options)
        self._options = options = sess_options or SessionOptions()
        if options.enable_profiling:
            warnings.warn("no profile is written; use pyonednn.onnx.Session.profile", stacklevel=2)
        with _raising(errors.InvalidArgument):
            engine = Engine(threads=max(options.intra_op_num_threads, 0) or None)
        as_written = options._entries.get("pyonednn.as_written") == "1"
        self._load = functools.partial(Session, engine=engine, as_written=as_written)
        model = _read(path_or_bytes)
        options._edit(model.graph)
        with _raising(errors.InvalidGraph):
            self._session = self._load(model)
            self._overridable = _inputs_with_defaults(model)
        self._metadata = ModelMetadata.of(model)
        self._overriding: dict[frozenset[str], Session] = {}
        if options.optimized_model_filepath:
            Path(options.optimized_model_filepath).write_bytes(model.SerializeToString())

    def get_inputs(self) -> list[NodeArg]:
        return self._session.get_inputs()

    def get_outputs(self) -> list[NodeArg]:
        return self._session.get_outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [port.described() for port in self._overridable.values()]

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """The name of the profile's file, of which there is none."""
        return ""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them for None or an empty list."""
        feeds = {
            name: feed.numpy() if isinstance(feed, OrtValue) else feed
            for name, feed in input_feed.items()
            if feed is not None or name not in self._overridable
        }
        with _raising(errors.InvalidArgument), _watching(run_options or RunOptions()):
            return self._session_for(feeds).run(output_names, feeds)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """A new thread calls `callback` with the results, `user_data` and any error's message."""
        feeds = dict(input_feed)

        def run() -> None:
            try:
                results, message = self.run(output_names, feeds, run_options), ""
            except Error as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=run).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._destinations:
            raise errors.InvalidArgument("iobinding: no output is bound")
        iobinding._store(self.run(list(iobinding._destinations), iobinding._inputs, run_options))

    def _session_for(self, feeds: Mapping[str, Any]) -> Session:
        """Initializers are constants, so feeding some takes a model in which they are inputs."""
        names = frozenset(feeds.keys() & self._overridable.keys())
        if not names:
            return self._session
        if names not in self._overriding:
            model = model_file.read(self._session._stored.serialized())
            for tensor in [tensor for tensor in model.graph.initializer if tensor.name in names]:
                model.graph.initializer.remove(tensor)
            self._overriding[names] = self._load(model)
        return self._overriding[names]


@contextmanager
def _raising(for_invalid: type[InvalidArguments]) -> Iterator[None]:
    """Gives the library's errors ONNX Runtime's classes."""
    try:
        yield
    except InvalidArguments as error:
        raise for_invalid(str(error)) from None
    except Unimplemented as error:
        raise errors.NotImplemented(str(error)) from None


@contextmanager
def _watching(options: RunOptions) -> Iterator[None]:
    """Looks at `terminate` before a run, in its loops, and after it."""

    def look() -> None:
        if options.terminate:
            raise errors.Fail("the run was stopped, since its options' terminate flag is set")

    look()
    token = before_body.set(look)
    try:
        yield
    finally:
        before_body.reset(token)
    look()


def _read(source: model_file.ModelSource) -> pb.ModelProto:
    if not isinstance(source, (str, os.PathLike, bytes, bytearray, memoryview, pb.ModelProto)):
        raise TypeError(f"path_or_bytes: got {type(source).__name__}, expected a path or bytes")
    try:
        with _raising(errors.InvalidProtobuf):
            return model_file.read(source)
    except FileNotFoundError as error:
        raise errors.NoSuchFile(error.errno, error.strerror, error.filename) from None


def _inputs_with_defaults(model: pb.ModelProto) -> dict[str, Port]:
    if model.ir_version < _FIRST_IR_WITH_DEFAULTS:
        return {}
    names = {tensor.name for tensor in model.graph.initializer}
    return {info.name: Port.of(info) for info in model.graph.input if info.name in names}
