"""The entry point, and the one place where errors become messages."""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

from typer import Exit, Option, Typer

import wildtext
from wildtext.cli.benchmark import benchmark
from wildtext.cli.console import print_line, print_warning
from wildtext.cli.evaluate import evaluate
from wildtext.cli.export import export
from wildtext.cli.label import label
from wildtext.cli.prepare import prepare
from wildtext.cli.report import report
from wildtext.cli.serve import serve
from wildtext.cli.submit import job, submit
from wildtext.cli.synth import synth
from wildtext.cli.train import train
from wildtext.errors import WildtextError

app = Typer(
    help="Find text of any shape in photos and name its script.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (label, export, report, evaluate, prepare, synth, train, serve, benchmark, submit):
    app.command()(command)
app.add_typer(job, name="job")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_line(f"wildtext {wildtext.__version__}")
        raise Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. `arguments` defaults to those of the process."""
    warnings.filterwarnings("ignore", module="PIL")  # a real fault becomes the file's error
    try:
        app(arguments, prog_name="wildtext")
    except Exception as error:
        # botocore's errors, such as missing credentials, are matched by name to avoid the import.
        is_s3_error = type(error).__module__.startswith("botocore")
        if not (is_s3_error or isinstance(error, WildtextError | OSError)):
            raise
        print_warning(f"error: {error}")
        sys.exit(1)
