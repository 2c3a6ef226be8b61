"""Exports a policy network with its Jacobian, and saves what Python computes for some states."""

import reprise as rp
from reprise import nn


def linear(inputs, outputs):
    return nn.Linear.default_config().set(input_dim=inputs, output_dim=outputs)


layers = [linear(12, 64), rp.tanh, linear(64, 64), rp.tanh, linear(64, 4)]
network = nn.Sequential.default_config().set(name="policy", layers=layers).instantiate()
weights = network.init(rp.random.key(0))


def act(state):
    return nn.functional(network, None, weights, (state,), is_training=False)[0]


def control(state):
    action, jacobian = act(state), rp.jacobian(act)(state)
    saturated = rp.max(rp.abs(action)) > 1
    if saturated:
        action = rp.clip(action, -1, 1)
    return {"action": action, "jacobian": jacobian, "saturated": saturated}


if __name__ == "__main__":
    rp.export(control, rp.zeros(12, rp.float32)).save("policy.program")
    states = 2 * rp.random.normal(rp.random.key(1), (32, 12), rp.float32)
    rp.save("expected.safetensors", [{"state": state, "result": control(state)} for state in states])
