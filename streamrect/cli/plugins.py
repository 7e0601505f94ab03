"""`streamrect plugins`: the installed stages, and a start on a new one."""

import keyword
import re
import shutil
import textwrap
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Annotated

import typer

from streamrect.errors import UsageError

if TYPE_CHECKING:
    from streamrect.catalog.stages import Listing

app = typer.Typer(rich_markup_mode=None)
_TEMPLATE = Path(__file__).with_name("template")
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "stage.py": "$module/__init__.py",
    "test.py": "tests/test_$field.py",
}


@app.callback(invoke_without_command=True)
def plugins(context: typer.Context) -> None:
    """List every installed stage, or start a new plugin."""
    if context.invoked_subcommand:
        return
    from streamrect.catalog.stages import installed_stages

    for stage in installed_stages():
        _print_head(stage)
        _print_row("options", ", ".join(f"{each.name}={each.default}" for each in stage.options))
        print()
    print("`streamrect plugins show NAME` explains a stage's options.")


@app.command()
def show(name: Annotated[str, typer.Argument(help="A stage, or a role such as detect.")]) -> None:
    """Explain a stage's options."""
    from streamrect.catalog.stages import installed_stages
    from streamrect.engine.wording import suggest

    stages = installed_stages()
    if not (
        chosen := [each for each in stages if name in (each.name, each.name.partition(".")[0])]
    ):
        raise UsageError(
            f"no stage {name!r} is installed; {suggest(name, (s.name for s in stages))}"
        )
    for stage in chosen:
        _print_head(stage)
        for option in stage.options:
            print(f"\n  {option.name} = {option.default}   ({option.kind})")
            _print_row("", option.about)
        print()


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="Of the stage and its folder, such as smile.")],
) -> None:
    """Write an installable plugin, with a working stage and its tests, to ./NAME."""
    from streamrect.engine.registry import uses_of
    from streamrect.frame import Face, Frame

    field = name.replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or len(name) > 64:
        raise UsageError(f"a plugin's name has lower-case letters, digits, - and _; got {name!r}")
    title = field.title().replace("_", "")
    reserved = {
        *Face.__struct_fields__,
        *Frame.__struct_fields__,
        "field",
        "stage",
        "options",
        "frame",
    }
    if uses_of(name) or field in reserved or keyword.iskeyword(title):
        raise UsageError(f"the name {name!r} is taken by a stage or a field; choose another")
    if Path(name).exists():
        raise UsageError(f"{name} exists already; choose another name, or move it away")
    words = {"name": name, "field": field, "module": f"streamrect_{field}"}
    words |= {"Class": title, "FIELD": f"{field.upper()}_FIELD"}
    for source, target in _FILES.items():
        path = Path(name, Template(target).substitute(words))
        path.parent.mkdir(parents=True, exist_ok=True)
        text = (_TEMPLATE / f"{source}.txt").read_text(encoding="utf-8")
        path.write_text(Template(text).substitute(words), encoding="utf-8")
    print(f"Wrote {name}/. The stage is in {Path(name, words['module'], '__init__.py')}. Next:\n")
    print(
        f"  pip install -e './{name}[test]'\n  pytest {name}\n  streamrect run VIDEO --with {name}"
    )


def _print_head(stage: "Listing") -> None:
    print(f"{stage.name}   ({stage.package}, {stage.target})")
    _print_row("", stage.about)
    _print_row("BROKEN", stage.error)
    for label, names in (
        ("needs", stage.needs),
        ("provides", stage.provides),
        ("writes", stage.outputs),
    ):
        _print_row(label, ", ".join(names))


def _print_row(label: str, text: str) -> None:
    if text:
        head, width = (
            f"  {label:10}" if label else "  ",
            min(shutil.get_terminal_size().columns, 100),
        )
        print(textwrap.fill(text, width, initial_indent=head, subsequent_indent=" " * len(head)))
