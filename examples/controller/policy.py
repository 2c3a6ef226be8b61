"""Exports a policy network with its Jacobian and two functions of a batch, and saves what Python computes."""

import numpy as np

import reprise as rp
from reprise import nn

network = nn.Sequential([nn.Linear(12, 64), rp.tanh, nn.Linear(64, 64), rp.tanh, nn.Linear(64, 4)])
weights = network.init(rp.random.key(0))


def act(state):
    return nn.infer(network, weights, state)


def control(state):
    action, jacobian = act(state), rp.jacobian(act)(state)
    saturated = rp.max(rp.abs(action)) > 1
    if saturated:
        action = rp.clip(action, -1, 1)
    return {"action": action, "jacobian": jacobian, "saturated": saturated}


def spread(states):
    upright = states[states[:, 0] > -1]
    return np.sqrt(np.square(upright - states.mean(axis=0)).sum(axis=0) / len(states))


if __name__ == "__main__":
    rp.export(control, rp.zeros(12, rp.float32)).save("policy.program")
    states = 2 * rp.random.normal(rp.random.key(1), (32, 12), rp.float32)
    rp.save("expected.safetensors", [{"state": state, "result": control(state)} for state in states])

    robots = rp.Axis("robots", most=500)
    batches = [rp.random.normal(rp.random.key(n), (n, 12), rp.float32) for n in (3, 1, 77, 500, 20)]
    for name, f, convert in (("fleet", act, rp.asarray), ("spread", spread, np.asarray)):
        rp.export(f, robots.of(convert(batches[-1]))).save(f"{name}.program")
        rp.save(f"{name}.safetensors", [(batch, f(convert(batch))) for batch in batches])
