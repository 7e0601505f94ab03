"""Writes reference.md from the code. A test holds the two together."""

from pathlib import Path

import typer

from streamrect.catalog.options import options_of
from streamrect.catalog.stages import installed_stages
from streamrect.cli import app
from streamrect.engine.config import Settings
from streamrect.engine.wiring import Wiring

HEAD = """# Reference

`python docs/make_reference.py` writes this page from the code. [Running](running.md#configs)
explains configs, and `streamrect plugins show NAME` gives the same for any installed plugin.
"""


def table(options):
    rows = (f"| `{o.name}` | {o.kind} | `{o.default}` | {o.about} |" for o in options)
    return ["| Key | Takes | Default | |", "| --- | --- | --- | --- |", *rows, ""]


def reference():
    lines = [HEAD, "## streamrect run\n", "| Option | |", "| --- | --- |"]
    for option in typer.main.get_command(app).commands["run"].params[1:]:
        lines.append(
            f"| `{' '.join(filter(None, (option.opts[0], option.metavar)))}` | {option.help} |"
        )
    lines += ["\n## Keys above a config's first table\n", *table(options_of(Settings))]
    lines += ["## Keys of every stage\n", *table(options_of(Wiring))]
    for stage in installed_stages():
        if not stage.package.startswith("streamrect "):
            continue
        facts = {"Needs": stage.needs, "Provides": stage.provides, "Writes": stage.outputs}
        told = [f"{k} {', '.join(f'`{name}`' for name in v)}." for k, v in facts.items() if v]
        lines += [f"## {stage.name}\n", " ".join([stage.about, *told]) + "\n"]
        lines += table(stage.options) if stage.options else []
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
