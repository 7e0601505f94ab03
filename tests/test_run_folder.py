import pytest

from streamrect import UsageError
from streamrect.run_folder import MARKER, claim_run_folder, new_run_folder


@pytest.fixture
def earlier(tmp_path):
    """A finished run, and a file of the user's own beside it."""
    claim_run_folder(tmp_path, ["faces", "video.mp4"], [], overwrite=False)
    (tmp_path / "faces").mkdir()
    for name in ("faces/1.png", "video.mp4", "notes.txt"):
        (tmp_path / name).touch()
    return tmp_path


def test_new_folders_never_collide(tmp_path):
    assert len({new_run_folder(tmp_path / "runs", []) for _ in range(3)}) == 3


def test_overwrite_removes_all_that_the_earlier_run_wrote_and_nothing_else(earlier):
    claim_run_folder(earlier, ["faces"], [], overwrite=True)
    assert {path.name for path in earlier.iterdir()} == {MARKER, "notes.txt"}


def test_a_file_that_no_run_wrote_is_never_replaced(earlier):
    with pytest.raises(UsageError, match=r"notes\.txt is in the way"):
        claim_run_folder(earlier, ["notes.txt"], [], overwrite=True)
    assert (earlier / "video.mp4").exists()


def test_overwrite_never_deletes_an_input(earlier):
    with pytest.raises(UsageError, match="would delete the input"):
        claim_run_folder(earlier, ["faces"], [str(earlier / "faces/1.png")], overwrite=True)
    assert (earlier / "faces/1.png").exists()
