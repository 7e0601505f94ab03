"""The experiments on aam and saltire, on small samples, and what `--set` may say to any."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from streamrect.errors import UsageError
from streamrect.experiments import aam
from streamrect.experiments.results import Setup
from streamrect.experiments.runner import check_assignments, conduct
from streamrect.experiments.shared import first_people
from streamrect.labels import read_labels

VIEWS = "neutral_front", "smiling_front", "neutral_left_3quarter", "neutral_right_profile"


@pytest.fixture(scope="module")
def setup(data, tmp_path_factory):
    """With four of London's ten views."""
    folder = tmp_path_factory.mktemp("data")
    (folder / "heads").symlink_to(data / "heads")
    (folder / "london").mkdir()
    lines = ["file,person,expression,view"]
    for row in first_people(read_labels(data / "london"), 16):
        if row.file.stem.endswith(VIEWS):
            (folder / "london" / row.file.name).symlink_to(row.file)
            lines.append(",".join(row.cells[name] for name in lines[0].split(",")))
    (folder / "london/labels.csv").write_text("\n".join(lines))
    return Setup(folder, tmp_path_factory.mktemp("scratch"), quick=True)


@pytest.fixture
def taught(monkeypatch):
    """The names of the people whom each appearance model was trained on."""
    names, learn = [], aam.learn

    def watched(people, *rest):
        names.append({person.name for person in people})
        return learn(people, *rest)

    monkeypatch.setattr(aam, "learn", watched)
    return names


def test_london_is_scored_in_folds_that_share_nobody(setup, taught):
    everyone, _ = conduct("aam-london", setup)
    assert (len(taught[0]), len(taught[1]), taught[0] & taught[1]) == (8, 8, set())
    turned = everyone.records()[0]
    assert (turned["View"], turned["Pictures"], turned["Found"]) == ("3quarter", 16, 1)
    assert turned["Frontal"] > turned["Aligned"] + 0.3
    assert "no figure to quote" in everyone.note


def test_each_person_is_left_out_once(setup, taught):
    ranks, _, (name, png) = conduct("aam-leave-one-out", setup)
    everyone = set.union(*taught)
    assert [everyone - names for names in taught] == [{person} for person in sorted(everyone)]
    turned = ranks.records()[1]
    assert turned["Pictures"] == 16
    assert turned["With detail"] > turned["Aligned"] + 0.2
    assert Path(name).suffix == ".png"
    assert cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE).std() > 10


def test_synthesis_helps_rendered_heads_under_other_lamps(setup):
    table, _ = conduct("aam-rendered", setup)
    overall = table.records()[-1]
    assert overall["Pictures"] == 20
    assert overall["Frontal"] > max(0.8, overall["Aligned"])


def test_every_multiclass_scheme_names_most_lamps_on_unseen_heads(setup):
    (table,) = conduct("saltire-multiclass", setup)
    assert [row["SVMs"] for row in table.records()] == [78, 78, 38]
    assert min(row["Accuracy"] for row in table.records()) > 0.6


def test_set_takes_the_options_of_the_method_under_test():
    check_assignments(["residual-yaw", "residual-relative"], ["estimate.search=brute_force"])
    with pytest.raises(UsageError, match="no option 'search'"):
        check_assignments(["saltire-versus"], ["estimate.search=brute_force"])


@pytest.mark.parametrize(
    ("name", "assignment", "cause"),
    [
        ("aam-leave-one-out", "frontalize.detail=false", "no effect"),
        ("residual-relative", "estimate.use=fit", "chooses estimate.use itself"),
        ("aam-london", "frontalize.model=mine.npz", "chooses frontalize.model itself"),
    ],
)
def test_a_set_that_would_do_nothing_is_refused(name, assignment, cause):
    with pytest.raises(UsageError, match=cause):
        check_assignments([name], [assignment])
