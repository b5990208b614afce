"""The `mmload` command."""

import sys

import typer

from mmload.errors import Error

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _about() -> None:
    """A fast multimodal data loader for PyTorch."""


@app.command()
def demo() -> None:
    """Generate a small data set, load it, and show the batches."""
    from mmload.cli.demonstration import run  # It imports torch, which `--help` need not wait for.

    run()


def main() -> None:
    try:
        app()
    except Error as error:
        sys.exit(f"mmload: {error}")
