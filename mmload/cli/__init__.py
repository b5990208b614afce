"""The `mmload` command."""

import sys
from typing import Annotated, Literal

import typer

from mmload.cli import storage_options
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


@app.command()
def index(
    source: Annotated[
        list[str], typer.Argument(help="Shards: paths, URLs, folders, globs or brace patterns.")
    ],
    index: Annotated[
        str | None,
        typer.Option(metavar="DEST", help="The folder to write to, if not the shards' own."),
    ] = None,
    key: Annotated[
        Literal["first_dot", "last_dot"], typer.Option(help="Where a key ends in a member's name.")
    ] = "first_dot",
    storage_option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="One of fsspec's options. It may be repeated."),
    ] = None,
    on_bad_shard: Annotated[
        Literal["raise", "skip"], typer.Option(help="For a missing, cut or damaged shard.")
    ] = "raise",
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Scan shards once, and write an index that every machine can use."""
    from mmload.cli.indexing import run

    options = storage_options.parsed(storage_option or ())
    run(source, index, options, rule=key, skip=on_bad_shard == "skip", as_json=as_json)


def main() -> None:
    try:
        app()
    except Error as error:
        sys.exit(f"mmload: {error}")
