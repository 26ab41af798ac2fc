"""The library's exceptions."""

import reprlib


class Error(Exception):
    """The base of everything that pyonednn raises."""


class InvalidArguments(Error, ValueError):
    """A malformed request. The message names the argument, what came and what was expected."""


class Unimplemented(Error):
    """A well-formed request that no implementation takes. The message gives each one's reason."""


_brief = reprlib.Repr()
_brief.maxtuple = _brief.maxlist = 16
_brief.maxstring = _brief.maxother = 100


def invalid(name: str, got: object, expected: str) -> InvalidArguments:
    """The error for argument `name`. However large `got` is, it is shown briefly."""
    try:
        shown = _brief.repr(got)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        shown = f"a huge {type(got).__name__}"
    return InvalidArguments(f"{name}: got {shown}, expected {expected}")
