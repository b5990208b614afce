"""`mmload index`: writes a shareable index, with a progress bar and a report."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import humanfriendly
import rich.progress

from mmload.cli import terminal
from mmload.dataset.names import KeyRule
from mmload.dataset.shared_index.writer import write_index
from mmload.errors import DatasetError, listed
from mmload.plugin.limits import Limits
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.storage import Storage, checked_access


def run(
    sources: Sequence[str],
    index: str | None,
    options: Mapping[str, Any],
    limits: Limits,
    *,
    rule: KeyRule,
    skip: bool,
) -> terminal.Report:
    if "" in (*sources, index):
        raise DatasetError("A path is empty. For the working directory, pass '.'.")
    with (
        Storage(Registry((), limits), checked_access(options, None, limits)).briefly() as storage,
        terminal.bar(rich.progress.DownloadColumn()) as bar,
    ):
        task = bar.add_task("Indexing", total=None)
        report = write_index(
            storage,
            [*map(urls.normalized, sources)],
            index and urls.normalized(index),
            rule=rule,
            skip=skip,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    return dataclasses.asdict(report)


def describe(report: terminal.Report) -> None:
    kept = report["unchanged"]
    terminal.say(
        f"The index in {report['index']} has {report['samples']:,} samples in "
        f"{report['shards']:,} shards ({humanfriendly.format_size(report['bytes'])})."
        + (f" It had {kept:,} of those shards already." if kept else "")
    )
    if report["skipped_shards"]:
        terminal.say(f"Left out: {listed(report['skipped_shards'])}.")
