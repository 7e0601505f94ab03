"""The `streamrect` command. Its modules import what is heavy only once a command runs."""

import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

from streamrect.cli import gallery, log, plugins, train
from streamrect.cli.check import check, schema
from streamrect.cli.doctor import doctor
from streamrect.cli.evaluate import evaluate
from streamrect.cli.keys import keys
from streamrect.cli.models import models
from streamrect.cli.recognize import recognize
from streamrect.cli.run import run
from streamrect.cli.worker import worker
from streamrect.credentials import redact
from streamrect.engine.process import Crew
from streamrect.errors import StreamrectError, UsageError

app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run)
app.command()(gallery.enroll)
app.command()(recognize)
app.command()(evaluate)
app.command()(check)
app.command()(schema)
app.command()(doctor)
app.command()(models)
app.command()(keys)
app.command()(worker)
app.add_typer(plugins.app, name="plugins")
app.add_typer(gallery.app, name="gallery")
app.add_typer(train.app, name="train")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Tracks, head pose, light direction and frontal faces from video."""
    if version:
        from importlib.metadata import version as version_of

        print("streamrect", version_of("streamrect"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(crew: Crew | None = None) -> NoReturn:
    log.set_up(as_json="--log-json" in sys.argv)
    try:
        sys.exit(app(prog_name="streamrect", standalone_mode=False, obj=crew))
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except StreamrectError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:  # as from `| head`
        os._exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)


def _fail(text: str, status: int) -> NoReturn:
    logging.getLogger(__name__).error("%s", " ".join(redact(text).splitlines()))
    sys.exit(status)
