"""`streamrect evaluate`: score a graph on labelled pictures, or run a paper's experiment."""

import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from streamrect.cli.run import parse_folder
from streamrect.credentials import redact
from streamrect.errors import StreamrectError, UsageError
from streamrect.experiments import EXPERIMENTS

if TYPE_CHECKING:
    from streamrect.evaluation.pipeline import Pipeline
    from streamrect.evaluation.request import Request
    from streamrect.evaluation.saving import Output

_Texts = list[str] | None


def evaluate(
    folder: Annotated[
        Path | None,
        Argument(
            metavar="DIR",
            help="Pictures with a labels.csv, or the table itself. For experiments, the data sets.",
        ),
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="As for `streamrect run`.")] = None,
    assignments: Annotated[
        _Texts, Option("--set", metavar="STAGE.OPTION=VALUE", help="Likewise.")
    ] = None,
    without: Annotated[_Texts, Option(metavar="STAGE", help="Likewise.")] = None,
    score: Annotated[
        _Texts, Option(metavar="NAME", help="pose, light or recognition; by default all labelled.")
    ] = None,
    where: Annotated[
        _Texts, Option(metavar="CONDITION", help="Only these rows: view=front, 'abs(yaw_deg)<45'.")
    ] = None,
    by: Annotated[
        _Texts, Option(metavar="COLUMN", help="Group by value, or in bands: 'abs(yaw_deg):30,60'.")
    ] = None,
    gallery: Annotated[
        _Texts,
        Option(metavar="CONDITION", help="Rows to enroll; by default each person's most frontal."),
    ] = None,
    probes: Annotated[
        _Texts, Option(metavar="CONDITION", help="Rows to recognize; by default all others.")
    ] = None,
    embedder: Annotated[
        _Texts,
        Option(metavar="NAME", help="dlib, eigenface or FILE.onnx; by default dlib if installed."),
    ] = None,
    face: Annotated[
        Literal["auto", "central", "largest"], Option(help="Which face a row's labels mean.")
    ] = "auto",
    out: Annotated[
        str | None,
        Option(metavar="DIR", parser=parse_folder, help="Save tables and each picture's results."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace earlier results in --out.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the tables as JSON.")] = False,
    experiment: Annotated[
        _Texts, Option(metavar="NAME", help="Run a paper's experiment; * matches several.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="List the experiments.")] = False,
    quick: Annotated[bool, Option("--quick", help="Try experiments on a small sample.")] = False,
    seed: Annotated[int, Option(min=0, help="For the experiments.")] = 0,
) -> None:
    """Score pose, light and recognition on labelled pictures, or run the papers' experiments."""
    if listing:
        width = max(map(len, EXPERIMENTS), default=0)
        for name, each in EXPERIMENTS.items():
            print(f"{name:{width}}  {each.about}")
        return
    if folder is None:
        what = "the folder of data sets" if experiment else "a folder of pictures with a labels.csv"
        raise UsageError(f"name {what}")
    for_folders: dict[str, object] = {"config": config, "without": without, "face": face != "auto"}
    for_folders |= {"score": score, "where": where, "by": by}
    for_folders |= {"gallery": gallery, "probes": probes, "embedder": embedder}
    misplaced = for_folders if experiment else {"quick": quick, "seed": seed}
    for name in (name for name, value in misplaced.items() if value):
        raise UsageError(f"--{name} {'does not apply to' if experiment else 'needs'} --experiment")

    from streamrect.evaluation.pipeline import Pipeline
    from streamrect.evaluation.request import Request
    from streamrect.evaluation.saving import Output

    # So that SIGTERM, too, deletes the shots that are on disk meanwhile.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output = Output(Path(out) if out else None, overwrite=overwrite, as_json=as_json)
    if experiment:
        _conduct(folder, experiment, seed, quick, tuple(assignments or ()), output)
    else:
        pipeline = Pipeline(assignments or (), config, without or (), face)
        request = Request(*(texts or () for texts in (score, where, gallery, probes, embedder, by)))
        _score(folder, pipeline, request, output)


def _score(folder: Path, pipeline: "Pipeline", request: "Request", output: "Output") -> None:
    from streamrect.cli.display import Display
    from streamrect.evaluation.request import answer
    from streamrect.evaluation.saving import PICTURES, picture_lines
    from streamrect.labels import read_labels

    labels = read_labels(folder)
    output.check(row.file for row in labels)
    with Display() as display:
        found = answer(labels, replace(pipeline, on_status=display.show), request)
    output.call = {"labels": labels.table, **asdict(request), "face": pipeline.face}
    output.call |= {"config": pipeline.config, "without": pipeline.without}
    output.call["set"] = list(map(redact, pipeline.assignments))
    for name, table in found.tables.items():
        output.add_table(name, table)
    for remark in found.remarks:
        print(remark, file=sys.stderr)
    output.files[PICTURES] = picture_lines(labels, found.evaluation)
    output.finish()
    if count := len(found.evaluation.problems):
        raise StreamrectError(f"{count:,} of the pictures could not be read, and count as misses")


def _conduct(
    data: Path,
    patterns: list[str],
    seed: int,
    quick: bool,
    assignments: tuple[str, ...],
    output: "Output",
) -> None:
    from streamrect.experiments.runner import check_assignments, conduct, select

    names = select(patterns)
    if not data.is_dir():
        raise UsageError(f"{data}: no such folder")

    from streamrect.experiments.results import Setup

    output.check()
    check_assignments(names, assignments)
    output.call = {"data": data, "experiments": names, "seed": seed, "quick": quick}
    output.call["set"] = list(map(redact, assignments))
    with TemporaryDirectory(prefix="streamrect-") as scratch:
        setup = Setup(data, Path(scratch), seed, quick, assignments)
        for name in names:
            unset = ", which takes no --set" if assignments and not EXPERIMENTS[name].graphs else ""
            print(f"Running {name}{unset}", file=sys.stderr)
            for result in conduct(name, setup):
                if isinstance(result, tuple):
                    output.add_plot(*result)
                else:
                    output.add_table(name, result)
            output.save()  # Each may take minutes, and the next may fail.
    output.finish()
