"""Runs a test's function in a process of its own, where it may crash, fork or run out of memory."""

import functools
import inspect
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

SANITIZED = "REPRISE_SANITIZED" in os.environ
needs_real_memory = pytest.mark.skipif(
    SANITIZED or sys.platform != "linux", reason="it reads Linux's figures, which a sanitizer's shadow memory swamps"
)


def isolated(test):
    """The process must end with status 0 and say nothing on its standard error."""

    @functools.wraps(test)
    def run(**arguments):
        module = inspect.getmodule(test)
        call = f"import {module.__name__} as m; m.{test.__name__}.__wrapped__(**{arguments!r})"
        path = os.pathsep.join([str(Path(module.__file__).parent), *sys.path])
        command = [sys.executable, "-X", "faulthandler", "-W", "ignore::DeprecationWarning", "-c", call]
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0 and not done.stderr, f"status {done.returncode}\n{done.stderr}"

    return run


def memory_figure(name):
    """In bytes: VmRSS, its peak VmHWM, or VmSize."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(name)).split()[1])


def cap_memory(room):
    """Let the address space grow by only so many more bytes."""
    resource.setrlimit(resource.RLIMIT_AS, (memory_figure("VmSize") + room, resource.RLIM_INFINITY))


def ease_cap():
    """Add a little room, for CPython maps its frames afresh and cannot use what has gone back to malloc."""
    resource.setrlimit(resource.RLIMIT_AS, (resource.getrlimit(resource.RLIMIT_AS)[0] + 2**23, resource.RLIM_INFINITY))
