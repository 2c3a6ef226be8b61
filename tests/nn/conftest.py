"""Ways to run a scenario: as plain Python, under `jit(strict=True)`, and on two MPI ranks."""

import os
import shutil
import subprocess
import sys

import pytest

import reprise as rp


def run_eagerly(scenario, *args):
    return scenario(*args)


def run_jitted(scenario, *args):
    """Return the result of a replay. The scenario's own assertions run while it is recorded."""
    jitted = rp.jit(scenario, strict=True)
    for _ in range(3):
        result = jitted(*args)
    assert jitted.stats.breaks == 0 and jitted.stats.replays >= 1, rp.explain(jitted)
    return result


@pytest.fixture(params=[run_eagerly, run_jitted], ids=["eager", "jit"])
def run(request):
    return request.param


@pytest.fixture
def mpirun():
    if shutil.which("mpirun") is None:
        pytest.skip("mpirun is not installed")
    # Open MPI's settings for a container: any user, any number of cores, and shared memory only.
    environment = os.environ | {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_plm_rsh_agent": "false",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_pml": "ob1",
    }

    def launch(*arguments):
        command = ["mpirun", "-n", "2", sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    return launch
