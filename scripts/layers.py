"""Checks that each folder of src/ includes only the layers above it, and that only the last three know of Python."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["core", "cpu", "graph", "ops", "autograd", "schedule", "nn", "program", "bridge", "capture", "python"]
FIRST_WITH_PYTHON = LAYERS.index("bridge")


def faults_in(path: Path) -> list[str]:
    top, folder = path.relative_to(ROOT).parts[:2]
    if top == "src" and folder not in LAYERS:
        return [f"{path}: {folder} is not one of the layers"]
    rank = LAYERS.index(folder) if top == "src" else -1  # A public header includes only public headers.
    faults = []
    for name in re.findall(r'^\s*#\s*include\s+["<]([^">]+)', path.read_text(), re.MULTILINE):
        first = name.split("/")[0]
        needs = FIRST_WITH_PYTHON if name == "Python.h" else LAYERS.index(first) if first in LAYERS else -1
        if needs > rank:
            faults.append(f"{path.relative_to(ROOT)}: it includes {name}, which is of a later layer")
    return faults


def main() -> int:
    sources = [path for top in ("src", "include") for path in (ROOT / top).rglob("*") if path.suffix in (".h", ".cpp")]
    faults = [fault for path in sorted(sources) for fault in faults_in(path)]
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
