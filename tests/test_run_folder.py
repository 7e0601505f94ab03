import pytest

from streamrect import UsageError
from streamrect.media.files import find_files
from streamrect.run_folder import MARKER, claim_run_folder, new_run_folder

OUTPUTS = ["faces", "video.mp4", "other.mp4"]


def rerun(folder, outputs, inputs=()):
    with claim_run_folder(folder, outputs, inputs, overwrite=True):
        return {path.relative_to(folder).as_posix() for path in folder.rglob("*")} - {MARKER}


@pytest.fixture
def earlier(tmp_path):
    """A finished run, and a file of the user's own beside it."""
    (tmp_path / "mine.jpg").touch()
    with claim_run_folder(tmp_path, OUTPUTS, [], overwrite=False):
        (tmp_path / "faces/hour").mkdir(parents=True)
        for name in ("faces/1.png", "faces/hour/2.png", "video.mp4"):
            (tmp_path / name).touch()
    return tmp_path


def test_new_folders_never_collide(tmp_path):
    assert len({new_run_folder(tmp_path / "runs") for _ in range(3)}) == 3


def test_overwrite_removes_all_that_the_earlier_run_wrote_and_nothing_else(earlier):
    assert rerun(earlier, ["faces"]) == {"mine.jpg"}


@pytest.mark.parametrize("name", ["faces/labels.csv", "other.mp4"])
def test_a_file_that_no_run_wrote_is_never_replaced(earlier, name):
    (earlier / name).touch()
    with pytest.raises(UsageError, match=f"{name} is in the way"):
        rerun(earlier, OUTPUTS)
    assert (earlier / "video.mp4").exists()
    assert name in rerun(earlier, ["video.mp4"])


def test_overwrite_never_deletes_an_input(earlier):
    with pytest.raises(UsageError, match="would delete the input"):
        rerun(earlier, ["faces"], [str(earlier / "faces/1.png")])
    assert (earlier / "faces/1.png").exists()


def test_a_run_that_was_killed_can_be_overwritten(earlier):
    (earlier / MARKER).write_text('{"version": 1, "paths": ["faces", "video.mp4"]}')
    assert rerun(earlier, OUTPUTS) == {"mine.jpg"}


def test_a_marker_cannot_reach_outside_its_folder(earlier):
    (earlier / "faces" / MARKER).write_text('{"version": 1, "paths": ["../mine.jpg", "..", "."]}')
    assert "1.png" in rerun(earlier / "faces", [])
    assert (earlier / "mine.jpg").exists()


def test_a_folder_of_inputs_leaves_out_a_run_but_not_what_is_beside_it(earlier):
    assert find_files([str(earlier)]) == [earlier / "mine.jpg"]
    (earlier / "archive").mkdir()
    (earlier / "archive/linked").symlink_to(earlier)
    assert find_files([str(earlier / "archive")]) == [earlier / "archive/linked/mine.jpg"]
