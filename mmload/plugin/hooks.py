"""The hooks that a plugin may implement."""

from collections.abc import Iterable

import pluggy

from mmload.plugin.adapter import Adapter
from mmload.plugin.container import Container
from mmload.plugin.decoder import Decoder

hookimpl = pluggy.HookimplMarker("mmload")
_hookspec = pluggy.HookspecMarker("mmload")


@_hookspec
def mmload_decoders() -> Iterable[Decoder]:  # type: ignore[empty-body]
    """Return the plugin's decoders."""


@_hookspec
def mmload_adapters() -> Iterable[type[Adapter]]:  # type: ignore[empty-body]
    """Return the plugin's `Adapter` subclasses: the classes, not instances."""


@_hookspec
def mmload_containers() -> Iterable[Container]:  # type: ignore[empty-body]
    """Return the plugin's archive formats."""
