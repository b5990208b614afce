"""`mmload index`: writes a shareable index, with a progress bar and a report."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import humanfriendly
import rich.progress

from mmload.cli import terminal
from mmload.dataset.names import KeyRule
from mmload.dataset.shared.writing import Report, write_index
from mmload.errors import DatasetError, listed
from mmload.plugin.registry import Registry
from mmload.storage import urls
from mmload.storage.storage import Storage, checked_access


def written(
    sources: Sequence[str],
    index: str | None,
    options: Mapping[str, Any],
    *,
    rule: KeyRule,
    skip: bool,
) -> Report:
    if "" in (*sources, index):
        raise DatasetError("A path is empty. For the working directory, pass '.'.")
    with (
        Storage(Registry(()), checked_access(options, None)).briefly() as storage,
        terminal.bar(rich.progress.DownloadColumn()) as bar,
    ):
        task = bar.add_task("Indexing", total=None)
        return write_index(
            storage,
            [*map(urls.normalized, sources)],
            index and urls.normalized(index),
            rule=rule,
            skip=skip,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )


def show(report: Report, *, as_json: bool) -> None:
    if as_json:
        terminal.say_json(dataclasses.asdict(report))
    else:
        print(_described(report))


def _described(report: Report) -> str:
    text = (
        f"The index in {report.index} has {report.samples:,} samples in {report.shards:,} shards "
        f"({humanfriendly.format_size(report.bytes)})."
    )
    if report.unchanged:
        text += f" It had {report.unchanged:,} of those shards already."
    if report.skipped_shards:
        text += f"\nLeft out: {listed(report.skipped_shards)}."
    return text
