"""A small network that predicts a character from the few before it, and its training step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import reprise as rp
from reprise import nn, optim

CONTEXT = 8
EMBEDDING = 16
HIDDEN = 128
BATCH = 32
PEAK_RATE = 0.004
WEIGHT_DECAY = 0.05

Progress = dict[str, Any]  # All that a run needs to carry on.


class CharacterModel(nn.Module):
    class Config(nn.Module.Config):
        alphabet_size: int = nn.REQUIRED

    embedding: nn.Embedding
    hidden: nn.Linear
    output: nn.Linear

    def __init__(self, cfg: Config, *, parent: nn.Module | None) -> None:
        super().__init__(cfg, parent=parent)
        normal = nn.initializers.normal
        embedding = nn.Embedding.default_config().set(num_embeddings=cfg.alphabet_size, dim=EMBEDDING)
        hidden = nn.Linear.default_config().set(input_dim=CONTEXT * EMBEDDING, output_dim=HIDDEN)
        output = nn.Linear.default_config().set(input_dim=HIDDEN, output_dim=cfg.alphabet_size)
        self.add_child("embedding", embedding.set(initializer=normal(0.5)))
        self.add_child("hidden", hidden)
        self.add_child("output", output.set(initializer=normal(0.1 * HIDDEN**-0.5)))

    def forward(self, contexts: rp.Tensor) -> rp.Tensor:
        """The logits of the symbol after each row."""
        x = self.embedding(contexts).reshape(len(contexts), -1)
        return self.output(nn.relu(self.hidden(x)))


def loss(parameters: Any, model: CharacterModel, windows: rp.Tensor) -> rp.Tensor:
    """The cross-entropy of each row's last symbol, given the others."""
    logits, _ = nn.functional(model, None, parameters, (windows[:, :-1],), is_training=True)
    return nn.cross_entropy(logits, windows[:, -1]).mean()


def _optimizer(rate: float) -> optim.Optimizer:
    return optim.adamw(rate, b2=0.99, weight_decay=WEIGHT_DECAY)


def begin(model: CharacterModel, key: rp.Tensor, steps: int) -> Progress:
    model_key, batch_key = rp.random.split(key)
    parameters = model.init(model_key)
    optimizer = _optimizer(PEAK_RATE).init(parameters)
    return {"parameters": parameters, "optimizer": optimizer, "key": batch_key, "count": 0, "steps": steps}


def make_step(
    model: CharacterModel, progress: Progress, symbols: rp.Tensor, losses: list[rp.Tensor]
) -> Callable[[], None]:
    """Return one AdamW step on a random batch. It is plain Python: it reads and changes the state around it."""
    loss_and_gradients = rp.value_and_grad(loss)

    def step() -> None:
        rate = PEAK_RATE * (1 - progress["count"] / progress["steps"])
        progress["count"] += 1
        progress["key"], batch_key = rp.random.split(progress["key"])
        starts = rp.random.randint(batch_key, (BATCH, 1), 0, len(symbols) - CONTEXT)
        value, gradients = loss_and_gradients(progress["parameters"], model, symbols[starts + rp.arange(CONTEXT + 1)])
        progress["parameters"], progress["optimizer"] = _optimizer(rate).step(
            progress["parameters"], gradients, progress["optimizer"]
        )
        losses.append(value)

    return step


def sample(model: CharacterModel, parameters: Any, key: rp.Tensor, start: np.ndarray, length: int) -> list[int]:
    """Continue the symbols in `start`, favouring likely ones a little."""
    symbols = start.tolist()
    for symbol_key in rp.random.split(key, length):
        logits, _ = nn.functional(model, None, parameters, (rp.asarray([symbols[-CONTEXT:]]),), is_training=False)
        symbols.append(int(rp.random.categorical(symbol_key, logits[0] / 0.7)))
    return symbols[len(start) :]
