"""ONNX Runtime's exceptions. Each is one of the library's too."""

from pyonednn.base.errors import Error, InvalidArguments, Unimplemented


class Fail(Error):
    """A run was terminated."""


class InvalidArgument(InvalidArguments):
    """A wrong feed, output name or option."""


class InvalidGraph(InvalidArguments):
    """A malformed node or graph."""


class InvalidProtobuf(InvalidArguments):
    """The model, or its external data, cannot be read."""


class NoSuchFile(Error, FileNotFoundError):
    """The model's path leads to no file."""


class NotImplemented(Unimplemented):
    """A model or a feature that the library lacks."""


class EPFail(Error):
    """Never raised, but programs name it in their `except` clauses."""


class NoModel(Error):
    """Never raised either."""


class RuntimeException(Error):
    """Never raised either."""
