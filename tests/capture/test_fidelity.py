"""The cases in fidelity/, and a sample of generated programs."""

import subprocess
import sys
from pathlib import Path

import pytest
from fuzz import fuzz


@pytest.mark.parametrize("options", [[], ["--strict"]], ids=["plain", "strict"])
def test_every_case_is_the_same_as_python(options):
    runner = Path(__file__).with_name("fidelity") / "run.py"
    done = subprocess.run([sys.executable, runner, "reprise", *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_generated_programs_are_the_same_as_python():
    tally = fuzz(range(500))
    assert tally.differences == []
    assert tally.replays > tally.repeated_calls / 2
