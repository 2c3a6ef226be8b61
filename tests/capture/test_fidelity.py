"""The cases in fidelity/, and a sample of generated programs."""

import subprocess
import sys
from pathlib import Path

import pytest
from fuzz import fuzz
from tiers import compare_all

from reprise import _programs


@pytest.mark.parametrize("options", [[], ["--strict"]], ids=["plain", "strict"])
@pytest.mark.parametrize("system", ["reprise", "reprise_numpy"])
def test_every_case_is_the_same_as_python(system, options):
    runner = Path(__file__).with_name("fidelity") / "run.py"
    done = subprocess.run([sys.executable, runner, system, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("kind", "count"), [("python", 500), ("loops", 150), ("nests", 50), ("draws", 40), ("containers", 20)]
)
def test_generated_programs_are_the_same_as_python(kind, count):
    tally = fuzz(range(count), kind=kind)
    assert tally.differences == []
    # The budget leaves many of the programs on containers to CPython.
    assert tally.replays > tally.repeated_calls / (3 if kind == "containers" else 2)


def test_generated_gradients_are_the_same_in_every_way_and_whatever_is_masked():
    tally = fuzz(range(100), kind="gradients")
    assert tally.differences == []
    assert tally.replays > tally.repeated_calls / 3


def test_nested_transforms_of_generated_loops_are_their_differences_and_loops_over_examples():
    tally = fuzz([*range(40), 7123], kind="transforms")
    assert tally.differences == []
    assert tally.replays > tally.repeated_calls / 2


def test_generated_programs_warn_as_numpy_does():
    tally = fuzz([*range(150), 500064, 1002924, 1003311, 2012016, 3001675, 3010140, 3011159, 3011831], kind="warnings")
    assert tally.differences == []
    assert tally.replays > tally.repeated_calls / 2


def test_generated_numpy_programs_are_the_same_as_numpy_and_have_the_right_derivatives():
    tally = fuzz(range(40), kind="numpy")
    assert tally.differences == []
    assert tally.replays > tally.repeated_calls / 2


def test_generated_programs_on_varying_lengths_are_the_same_as_numpy_and_have_its_derivatives():
    tally = fuzz(range(10), kind="lengths")
    assert tally.differences == []
    assert tally.replays > tally.repeated_calls / 4


@pytest.mark.parametrize("kind", ["whole-lengths", "tensor-lengths"])
def test_generated_programs_for_whole_transforms_and_tensors_are_right_at_any_length(kind):
    tally = fuzz(range(8), kind=kind)
    assert tally.differences == []
    assert tally.replays > tally.repeated_calls / 2


def test_generated_programs_have_the_same_bits_on_both_tiers():
    differences, natives = compare_all(range(35))
    assert differences == []
    assert natives > 10 or not _programs.cpu_target()[1]
