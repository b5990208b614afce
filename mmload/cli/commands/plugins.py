"""`mmload plugins`: what each installed plugin provides, or why it is left out."""

import importlib.metadata
from typing import Any

from mmload import native
from mmload.cli import terminal
from mmload.plugin.container import Container
from mmload.plugin.decoder import Decoder
from mmload.plugin.validation import provided_by


def run() -> terminal.Report:
    plugins = map(_facts_of, importlib.metadata.entry_points(group="mmload"))
    return {
        "plugins": sorted(plugins, key=lambda each: (each["package"], each["name"])),
        "native": not native.absence,
    }


def describe(report: terminal.Report) -> None:
    plugins = report["plugins"]
    terminal.say_table(
        ("Plugin", "Package", "Provides", "For"),
        ((each["name"], each["package"], *row) for each in plugins for row in _rows(each)),
    )
    for each in plugins:
        if each["error"]:
            terminal.say("", f"{each['name']} ({each['package']}) failed to load: {each['error']}")
    terminal.say("", native.description())


def _facts_of(entry: importlib.metadata.EntryPoint) -> dict[str, Any]:
    plugin: dict[str, Any] = {
        "name": entry.name,
        "module": entry.value,
        "package": f"{entry.dist.name} {entry.dist.version}" if entry.dist else "",
        "decoders": [],
        "adapters": [],
        "containers": [],
        "error": None,
    }
    try:
        items = provided_by(entry.load(), entry.name)
    except Exception as error:  # Importing a plugin runs its code.
        return plugin | {"error": f"{type(error).__name__}: {error}"}
    for item in items:
        if isinstance(item, Decoder):
            facts = {"name": item.name, "modality": item.modality, "extensions": item.extensions}
            plugin["decoders"].append(facts)
        elif isinstance(item, Container):
            plugin["containers"].append({"name": item.name, "extensions": item.extensions})
        else:
            plugin["adapters"].append({"name": item.__name__, "schemes": list(item.schemes)})
    return plugin


def _rows(plugin: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        (f"{each['modality']} decoder {each['name']}", " ".join(each["extensions"]))
        for each in plugin["decoders"]
    ]
    rows += [("adapter", " ".join(f"{s}://" for s in a["schemes"])) for a in plugin["adapters"]]
    return rows + [("container", " ".join(c["extensions"])) for c in plugin["containers"]]
