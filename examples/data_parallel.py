"""Fits a small network on several processes: `mpirun -n 2 python examples/data_parallel.py`. It also runs alone.

Each rank takes its share of every batch. With --checkpoint, a run that was stopped carries on where it last saved.
"""

import argparse
import os

import reprise as rp
from reprise import distributed, nn, optim

BATCH = 120
SAVE_EVERY = 50

hidden = nn.Linear.default_config().set(input_dim=2, output_dim=32)
output = nn.Linear.default_config().set(input_dim=32, output_dim=1)
model = nn.Sequential.default_config().set(name="net", layers=[hidden, rp.tanh, output]).instantiate()


def loss(params, x):
    predictions, _ = nn.functional(model, None, params, (x,), is_training=True)
    return nn.squared_error(predictions, rp.sin(x[:, :1]) * x[:, 1:]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--checkpoint", metavar="FILE")
    options = parser.parse_args()
    if BATCH % distributed.size():
        parser.error(f"the number of ranks must divide the batch of {BATCH}")
    is_first = distributed.rank() == 0

    optimizer = optim.adam(optim.cosine_decay(0.02, options.steps))
    init_key, data_key = rp.random.split(rp.random.key(0))
    params = model.init(init_key)
    run = {"params": params, "optimizer": optimizer.init(params), "key": data_key}
    if is_first and options.checkpoint and os.path.exists(options.checkpoint):
        run = rp.load(options.checkpoint, like=run)
    run = distributed.broadcast(run)

    @rp.jit(strict=True)
    def step(run):
        key, batch_key = rp.random.split(run["key"])
        batch = rp.random.uniform(batch_key, (BATCH, 2), rp.float32, -2, 2)
        share = batch[distributed.rank() :: distributed.size()]
        value, grads = distributed.all_reduce(rp.value_and_grad(loss)(run["params"], share), "mean")
        params, state = optimizer.step(run["params"], grads, run["optimizer"])
        return {"params": params, "optimizer": state, "key": key}, value

    for count in range(int(run["optimizer"]["count"]) + 1, options.steps + 1):
        run, value = step(run)
        if is_first and (count % SAVE_EVERY == 0 or count == options.steps):
            if options.checkpoint:
                rp.save(options.checkpoint, run)
            print(f"Step {count}: loss {float(value):.5f} ({step.stats.replays} replayed)", flush=True)


if __name__ == "__main__":
    main()
