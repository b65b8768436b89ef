"""Other people's data, which is kept outside the project."""

import os
from pathlib import Path

import pytest

from tests.support.programs import ROOT


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("FIRSTFAULT_SHARED", ROOT.parent / "shared"))
    if not (folder / "corpus").is_dir():
        pytest.skip(f"no corpus in {folder}; set FIRSTFAULT_SHARED")
    return folder
