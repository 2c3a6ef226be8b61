"""A small network that predicts a character from the few before it, and its training step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import reprise as rp

CONTEXT = 8
EMBEDDING = 16
HIDDEN = 128
BATCH = 32
PEAK_RATE = 0.004
WEIGHT_DECAY = 0.05

Parameters = dict[str, rp.Tensor]


def initial_parameters(key: rp.Tensor, alphabet_size: int) -> Parameters:
    def weights(key: rp.Tensor, rows: int, columns: int, scale: float) -> rp.Tensor:
        return rp.random.normal(key, (rows, columns), rp.float32) * scale

    keys = rp.random.split(key, 3)
    return {
        "embedding": weights(keys[0], alphabet_size, EMBEDDING, 0.5),
        "hidden": weights(keys[1], CONTEXT * EMBEDDING, HIDDEN, (CONTEXT * EMBEDDING) ** -0.5),
        "hidden_bias": rp.zeros(HIDDEN, rp.float32),
        "output": weights(keys[2], HIDDEN, alphabet_size, 0.1 * HIDDEN**-0.5),
        "output_bias": rp.zeros(alphabet_size, rp.float32),
    }


def log_probabilities(parameters: Parameters, contexts: rp.Tensor) -> rp.Tensor:
    x = parameters["embedding"][contexts].reshape(len(contexts), -1)
    x = x @ parameters["hidden"] + parameters["hidden_bias"]
    x = rp.maximum(x, 0.01 * x)  # The leak keeps unused units' moments from decaying into slow subnormal numbers.
    logits = x @ parameters["output"] + parameters["output_bias"]
    logits = logits - rp.stop_gradient(logits.max(axis=1, keepdims=True))
    return logits - rp.log(rp.exp(logits).sum(axis=1, keepdims=True))


def loss(parameters: Parameters, windows: rp.Tensor) -> rp.Tensor:
    """The cross-entropy of each row's last symbol, given the others."""
    predictions = log_probabilities(parameters, windows[:, :-1])
    return rp.mean(0 - predictions[rp.arange(len(windows)), windows[:, -1]])  # Negation would make 0 print as -0.


def make_step(
    parameters: Parameters, symbols: rp.Tensor, key: rp.Tensor, steps: int, losses: list[rp.Tensor]
) -> Callable[[], None]:
    """Return one AdamW step on a random batch. It is plain Python: it reads and changes the state around it."""
    momentum = {name: rp.zeros_like(value) for name, value in parameters.items()}
    variance = {name: rp.zeros_like(value) for name, value in parameters.items()}
    loss_and_gradients = rp.value_and_grad(loss)
    count = 0

    def step() -> None:
        nonlocal count, key
        rate = PEAK_RATE * (1 - count / steps)
        count += 1
        key, batch_key = rp.random.split(key)
        starts = rp.random.randint(batch_key, (BATCH, 1), 0, len(symbols) - CONTEXT)
        value, gradients = loss_and_gradients(parameters, symbols[starts + rp.arange(CONTEXT + 1)])
        for name, gradient in gradients.items():
            momentum[name] = 0.9 * momentum[name] + 0.1 * gradient
            variance[name] = 0.99 * variance[name] + 0.01 * gradient * gradient
            direction = momentum[name] / (1 - 0.9**count) / (rp.sqrt(variance[name] / (1 - 0.99**count)) + 1e-8)
            parameters[name] = parameters[name] - rate * (direction + WEIGHT_DECAY * parameters[name])
        losses.append(value)

    return step


def sample(parameters: Parameters, key: rp.Tensor, start: np.ndarray, length: int) -> list[int]:
    """Continue the symbols in `start`, favouring likely ones a little."""
    symbols = start.tolist()
    for symbol_key in rp.random.split(key, length):
        scores = log_probabilities(parameters, rp.asarray([symbols[-CONTEXT:]]))[0] / 0.7
        symbols.append(int(rp.random.categorical(symbol_key, scores)))
    return symbols[len(start) :]
