"""What programs ask of ONNX Runtime as a whole: its version, its devices and its providers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pyonednn.base.errors import invalid

CPU_PROVIDER = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface this follows, since programs compare it."""
    return "1.32.0"


def get_build_info() -> str:
    return f"pyonednn, with the interface of ONNX Runtime {get_version_string()}"


def get_device() -> str:
    return "CPU"


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


get_all_providers = get_available_providers


def check_providers(providers: Providers, options: ProviderOptions) -> None:
    """Warns of each provider but the CPU's, which runs the model in any case."""
    if providers is None:
        return
    if not isinstance(providers, Sequence) or isinstance(providers, str):
        raise invalid("providers", providers, "a list")
    if options is not None and not (
        isinstance(options, Sequence) and len(options) == len(providers)
    ):
        raise invalid("provider_options", options, "a dict for each of the providers")
    for provider in providers:
        match provider:
            case str(name) | (str(name), Mapping()):
                if name != CPU_PROVIDER:
                    # Programs filter this warning by ONNX Runtime's text.
                    warnings.warn(
                        f"Specified provider '{name}' is not in available provider names."
                        f"Available providers: '{CPU_PROVIDER}'",
                        stacklevel=3,
                    )
            case _:
                raise invalid("providers", provider, "a name, or a name with a dict of options")


def _nothing_to_do(*arguments: object, **keywords: object) -> None:
    """There is no such log, no telemetry, and no GPU's library to load."""


set_default_logger_severity = set_default_logger_verbosity = _nothing_to_do
disable_telemetry_events = enable_telemetry_events = preload_dlls = _nothing_to_do
