"""The tests run on the installed package. `./dev test-python` builds and installs its wheel."""

import os
from pathlib import Path

import pytest


@pytest.fixture
def build() -> Path:
    """The build folder, which has the examples' libraries."""
    return Path(os.environ["FUSILE_BUILD_DIR"]).resolve()
