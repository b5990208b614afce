"""A runner that holds someone else's code to a list of rules, and gives up on code that hangs."""

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Rule(NamedTuple):
    """One named requirement, with its check.

    `check` may rely on the rules before it. `remedy` ends the message if it fails.
    """

    name: str
    check: Callable[[Any], Any]
    remedy: str


class Broken(Exception):
    """The error of a failed check. Its text says what was seen, as a sentence with no full stop."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Broken(otherwise)


def enforce(
    subject: str,
    rules: Sequence[Rule],
    apply: Callable[[Rule], object],
    timeout: float,
    *,
    finish: Callable[[], object] = lambda: None,
    cleaned: Callable[[str], str] = str,
) -> None:
    """Apply the rules in order, and raise `AssertionError` for the first that is broken.

    They all run on one daemon thread, which is left behind if a rule outlasts the timeout.
    `finish` runs last on that thread, and `cleaned` takes the secrets out of a message.
    """
    outcomes = [concurrent.futures.Future[None]() for _ in rules]

    def work() -> None:
        try:
            for rule, outcome in zip(rules, outcomes, strict=True):
                if not outcome.set_running_or_notify_cancel():
                    return
                try:
                    apply(rule)
                except BaseException as error:
                    outcome.set_exception(error)
                    return
                outcome.set_result(None)
        finally:
            finish()

    worker = threading.Thread(target=work, name="mmload check", daemon=True)
    worker.start()
    for rule, outcome in zip(rules, outcomes, strict=True):
        failure = f"{subject} breaks the rule {rule.name!r}"
        if not concurrent.futures.wait([outcome], timeout).done:
            for each in outcomes:
                each.cancel()
            raise AssertionError(
                f"{failure}: it hangs, or needs more than timeout={timeout:g} s. {rule.remedy}"
            )
        if error := outcome.exception():
            worker.join(timeout)
            seen = error if isinstance(error, Broken) else f"it raised {described(error)}"
            message = f"{failure}: {cleaned(str(seen)).rstrip('.')}. {rule.remedy}"
            # The frames without the error itself, whose text may hold a secret.
            raise AssertionError(message).with_traceback((error.__cause__ or error).__traceback__)
    worker.join(timeout)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": ")
