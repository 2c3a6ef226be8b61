"""Writes random loops that draw from every kind of generator. Draws are rounded, so that their arithmetic is exact."""

import loop_programs
from loop_programs import LoopWriter

GENERATORS = """
import pickle
import random
import zlib

import numpy as np

np.random.seed(3)
random.seed(4)
RNG, OTHER = np.random.default_rng(5), np.random.Generator(np.random.MT19937(6))
OLD, OWN_RANDOM = np.random.RandomState(7), random.Random(8)
CHANCES = np.array([0.125, 0.5, 0.25, 0.125])


def states():
    held = RNG.bit_generator.state, OTHER.bit_generator.state, OLD.get_state(False), np.random.get_state(False)
    return [zlib.crc32(pickle.dumps(state)) for state in (*held, OWN_RANDOM.getstate(), random.getstate())]
"""


def _extended(table, more):
    return {kind: f"{table.get(kind, '')}\n{more.get(kind, '')}" for kind in table | more}


class DrawWriter(LoopWriter):
    frame = GENERATORS + loop_programs.FRAME
    atoms = LoopWriter.atoms | {
        "new": ["RNG", "RNG", "OTHER"],
        "old": ["OLD", "np.random"],
        "numpy": ["RNG", "OTHER", "OLD", "np.random"],
        "python": ["random", "OWN_RANDOM"],
        "real": [*LoopWriter.atoms["real"], *["(<draw> // 0.25 % 64)"] * 4],
        "bool": [*LoopWriter.atoms["bool"], "<numpy>.random() < 0.5", "<python>.random() < 0.7"],
    }
    expressions = _extended(
        LoopWriter.expressions,
        {
            "draw": """
                <numpy>.random() | <numpy>.normal() | <numpy>.normal(i, 2 - j / 8) | <numpy>.uniform(-1, i)
                <numpy>.exponential(j) | <numpy>.gamma(i / 2, 2) | <numpy>.beta(0.5, j + 0.5)
                <python>.random() | <python>.uniform(0, i) | <python>.gauss(0, 2) | <python>.expovariate(j)
                <python>.normalvariate(i, 1) | <new>.random(dtype=np.float32) | <old>.randn()
                <numpy>.standard_t(i + 1)
            """,
            "int": """
                int(<new>.integers(<int> % 9)) | <old>.randint(-2, 5) | <numpy>.poisson(i) | <numpy>.binomial(j, 0.4)
                <python>.randrange(i + 1) | <python>.randint(1, 6) | <numpy>.choice(4, p=CHANCES)
                <numpy>.choice(j + 1) | <python>.sample(range(i * 3 + 2), 2)[1]
            """,
            "element": "<numpy>.choice(B) | B[<new>.integers(41)] | A[<python>.randrange(8), <old>.randint(6)]",
            "vector": """
                np.floor(<numpy>.normal(<vector>, 3)) | np.floor(<numpy>.random(6) * 8) | <numpy>.permutation(<vector>)
                <numpy>.choice(B, 6, replace=False) | <numpy>.poisson(<vector> % 5) * 1.0
            """,
        },
    )
    statements = f"""{LoopWriter.statements}
        <numpy>.shuffle(<vector!>) | <numpy>.shuffle(A) | <numpy>.random(400) | <real!> = <draw> // 0.5 | <draw>
    """
    rare = f"""{LoopWriter.rare}
        np.random.seed(i) | random.seed(j) | <new>.bytes(3) | e = np.log(B[<index>] * 0 + (<numpy>.random() < 0.9))
    """
    changes_between_calls = f"""{LoopWriter.changes_between_calls}
        OTHER = RNG | RNG = np.random.Generator(np.random.Philox(1)) | OTHER = np.random.Generator(np.random.SFC64(2))
        OLD = np.random.RandomState(RNG.bit_generator) | OLD.randn() | CHANCES[0] = 0.5 | OWN_RANDOM = random.Random(1)
    """

    def changes(self, calls):
        return [f"LOG.append(states()); {step}" for step in super().changes(calls)]
