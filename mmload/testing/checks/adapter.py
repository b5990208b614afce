"""`check_adapter`: a test that a storage adapter keeps its side of the contract."""

import asyncio
from collections.abc import Mapping
from typing import Any

from mmload import options
from mmload.errors import listed, shown, without_secrets
from mmload.plugin.adapter import Adapter
from mmload.plugin.validation import mistake_in_adapter
from mmload.storage import urls
from mmload.storage.storage import checked_access
from mmload.testing.checks.adapter_rules import RULES
from mmload.testing.checks.rules import enforce
from mmload.testing.checks.target import CheckTarget


def check_adapter(
    adapter: type[Adapter],
    url: urls.PathLike,
    *,
    storage_options: Mapping[str, Any] | None = None,
    timeout: float = 60.0,
) -> None:
    """Hold an adapter to the rules that mmload relies on. It only reads.

    It runs the adapter on an event loop of its own, so an async test may call it too.

    Args:
        adapter: The class, as the plugin's `mmload_adapters` returns it.
        url: A folder of small files, best with subfolders and more files than one page lists.
            Where the adapter cannot list, one file. A few files are read whole, several times.
        storage_options: As for `Dataset`.
        timeout: Seconds for each rule, after which the adapter is taken to hang.

    Raises:
        AssertionError: It names the first rule that is broken, and the remedy.
    """
    if mistake := mistake_in_adapter(adapter):
        raise AssertionError(f"The adapter breaks the rule 'class': {mistake}")
    timeout, url = options.positive("timeout", timeout), urls.normalized(url)
    scheme = urls.scheme_of(url)
    if not {scheme, "*"} & {each.lower() for each in adapter.schemes}:
        raise AssertionError(
            f"The adapter {adapter.__name__} breaks the rule 'class': it would never get "
            f"{shown(url)}. Add {scheme!r} to its schemes ({listed(adapter.schemes)})."
        )
    settings = checked_access(storage_options, None).options_for(scheme)
    target = CheckTarget(lambda: adapter(scheme, settings), url)
    runner = asyncio.Runner()
    enforce(
        f"The adapter {adapter.__name__}",
        RULES,
        lambda rule: runner.run(rule.check(target)),
        timeout,
        finish=lambda: _finish(runner, target),
        cleaned=lambda text: without_secrets(text, url, settings),
    )


def _finish(runner: asyncio.Runner, target: CheckTarget) -> None:
    with runner:
        runner.run(target.abandon())
