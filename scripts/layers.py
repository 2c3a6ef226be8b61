"""Checks that each folder of src/ includes only those before it in one order, which leaves no circle among them."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = """
    core ode kernels cpu/loops cpu/simd cpu/matmul cpu/linalg cpu/fourier cpu cpu/tile codegen codegen/x86
    codegen/aarch64 codegen/loops graph graph/passes schedule tensor ops ops/linalg autograd replay flow/lower
    flow/adjoint flow nn io program
    bridge capture capture/decode capture/frames capture/numpy capture/region capture/record capture/escapes
    capture/model capture/model/numpy capture/interpreter capture/link capture/jit capture/export
    capture/callback python
""".split()  # noqa: SIM905
RANKS = {folder: rank for rank, folder in enumerate(FOLDERS)}


def faults_in(path: Path) -> list[str]:
    top, _, folder = path.parent.relative_to(ROOT).as_posix().partition("/")
    if top == "src" and folder not in RANKS:
        return [f"{path}: {folder} is not one of the layers"]
    rank = RANKS[folder] if top == "src" else -1  # A public header includes only public headers.
    faults = []
    for name in re.findall(r'^\s*#\s*include\s+["<]([^">]+)', path.read_text(), re.MULTILINE):
        if RANKS.get("bridge" if name == "Python.h" else name.rpartition("/")[0], -1) > rank:
            faults.append(f"{path.relative_to(ROOT)}: it includes {name}, which is of a later layer")
    return faults


def main() -> int:
    sources = [path for top in ("src", "include") for path in (ROOT / top).rglob("*") if path.suffix in (".h", ".cpp")]
    faults = [fault for path in sorted(sources) for fault in faults_in(path)]
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
