import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the repository may not hold."""
    folder = Path(os.environ.get("STREAMRECT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"needs the data sets in {folder}; set STREAMRECT_DATA to their folder")
    return folder
