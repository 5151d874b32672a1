import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _golden_files(tmp_path):
    shutil.copytree(Path(__file__).with_name("golden"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "store").rename(tmp_path / ".hdsl")
