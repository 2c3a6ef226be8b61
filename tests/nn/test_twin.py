"""Python's half of a run that `module_test.cpp` repeats in C++. Both are held to one kept file.

Run this file to write that one again.
"""

import pathlib

import numpy as np

import reprise as rp
from reprise import nn, optim

KEPT = pathlib.Path(__file__).with_name("files") / "twin.safetensors"


def config(layer, **options):
    return layer.default_config().set(**options)


class Model(nn.Module):
    def __init__(self, cfg, *, parent):
        super().__init__(cfg, parent=parent)
        self.add_child("embedding", config(nn.Embedding, num_embeddings=5, dim=4))
        layers = [
            config(nn.TransformerBlock, dim=4, num_heads=2, hidden_dim=6, causal=True, dropout_rate=0.25),
            config(nn.Conv1d, input_dim=4, output_dim=4, window=3, padding="same", groups=2, bias=False),
            config(nn.BatchNorm, input_dim=4, name="norm"),
            nn.relu,
            config(nn.MaxPool1d, window=2),
            config(nn.RMSNorm, input_dim=4),
        ]
        self.add_child("body", config(nn.Sequential, layers=layers))
        self.add_child("lstm", config(nn.LSTM, input_dim=4, hidden_dim=2))
        self.add_child("gru", config(nn.GRU, input_dim=2, hidden_dim=4))

    def forward(self, ids):
        features = self.gru(self.lstm(self.body(self.embedding(ids)))[0])[0]
        self.add_summary("size", rp.mean(rp.abs(features)))
        with nn.child_context("logits", module=self.embedding):
            return rp.mean(nn.cross_entropy(self.embedding.attend(features), ids[:, :2]))


def plain(node):
    """A tree as C++ holds it."""
    if isinstance(node, dict):
        return {key: plain(node[key]) for key in sorted(node)}
    return [plain(child) for child in node] if isinstance(node, (list, tuple)) else node


def train():
    model, ids = config(Model, name="model").instantiate(), rp.asarray([[0, 3, 1, 4], [2, 2, 4, 1]])
    optimizer = optim.chain(optim.clip_by_global_norm(0.1), optim.adamw(0.01, eps=1e-3))
    state = start = model.init(rp.random.key(7))
    moments = optimizer.init(state)
    for step in range(2):
        loss = lambda state, step=step: nn.functional(model, rp.random.key(step), state, (ids,), is_training=True)
        grads, outputs = rp.grad(loss, has_aux=True)(state)
        state, moments = optimizer.step(state, grads, moments)
        state = nn.apply_state_updates(state, outputs.state_updates)
    return plain({"start": start, "end": {"state": state, "moments": moments, "summaries": outputs.summaries}})


def test_the_run_is_the_one_that_was_kept():
    run = train()
    for (path, found), kept in zip(rp.tree.items(run), rp.tree.leaves(rp.load(KEPT, like=run)), strict=True):
        np.testing.assert_allclose(found, kept, rtol=1e-5, atol=1e-5, err_msg=path)


if __name__ == "__main__":
    rp.save(KEPT, train())
