"""The event-driven SIR epidemic in Numba: arrays for the agents and their contacts, and a heap of events."""

import heapq
import inspect

import numba
import numpy as np
import programs.agents_epidemic as original

SYSTEM = "numba"
S, I, R = 0, 1, 2
INFECT, RECOVER = 0, 1


def make():
    f, args = original.make()
    data = inspect.getclosurevars(f).nonlocals
    n, frailty = data["n"], np.array(data["frailty"])
    rows = [data["contacts"][i] for i in range(n)]
    start = np.cumsum([0] + [len(row) for row in rows])
    others = np.array([other for row in rows for other, _ in row])
    waits = np.array([wait for row in rows for _, wait in row])

    @numba.njit(error_model="numpy")
    def outbreak(beta):
        duration = 5.0
        state = np.full(n, S, np.int8)
        queue, t = [(0.0, INFECT, 0)], 0.0
        while queue:
            t, kind, who = heapq.heappop(queue)
            if kind == RECOVER:
                state[who] = R
            elif state[who] == S:
                state[who] = I
                heapq.heappush(queue, (t + duration, RECOVER, who))
                for k in range(start[who], start[who + 1]):
                    other = others[k]
                    delay = waits[k] / (beta * frailty[other])
                    if delay < duration and state[other] == S:
                        heapq.heappush(queue, (t + delay, INFECT, other))
        return np.sum(state == R) / n, t

    return outbreak, args
