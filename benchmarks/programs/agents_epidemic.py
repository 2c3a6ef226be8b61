"""An event-driven SIR epidemic on a network: agents are objects, with a dict of contacts and a heap of events."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

WANT = "jit"


@dataclass
class Person:
    id: int
    frailty: float
    state: str = "S"


def make(n=3000):
    rng = np.random.default_rng(23)
    contacts = defaultdict(list)
    for a, b in rng.integers(n, size=(4 * n, 2)).tolist():
        contacts[a].append((b, rng.exponential()))
        contacts[b].append((a, rng.exponential()))
    frailty = rng.gamma(4, 0.25, n).tolist()

    def outbreak(beta, duration=5.0):
        people = {i: Person(i, frailty[i]) for i in range(n)}
        queue, t = [(0.0, "infect", 0)], 0.0
        while queue:
            t, kind, who = heapq.heappop(queue)
            person = people[who]
            if kind == "recover":
                person.state = "R"
            elif person.state == "S":
                person.state = "I"
                heapq.heappush(queue, (t + duration, "recover", who))
                for other, wait in contacts[who]:
                    delay = wait / (beta * people[other].frailty)
                    if delay < duration and people[other].state == "S":
                        heapq.heappush(queue, (t + delay, "infect", other))
        return Counter(p.state for p in people.values())["R"] / n, t

    return outbreak, (0.15,)
