import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside reference data. A lone clone skips these tests; CI may not."""
    if not (SHARED / "reference").is_dir():
        if os.environ.get("TRUEFIT_REQUIRE_SHARED"):
            pytest.fail("the reference data are missing from ../shared")
        pytest.skip("needs the reference data in ../shared")
    return SHARED


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `truefit ARGUMENTS` in this process."""
    from truefit.cli import run

    def call(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["truefit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            run()
        return Outcome(ending.value.code or 0, *capfd.readouterr())

    return call
