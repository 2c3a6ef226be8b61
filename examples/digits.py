"""Trains a convolutional classifier on scikit-learn's 8 by 8 digits: `python examples/digits.py`."""

import argparse

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import reprise as rp
from reprise import nn, optim

BATCH = 32


def stage(inputs, outputs):
    convolution = nn.Conv2d.default_config().set(input_dim=inputs, output_dim=outputs, window=3, padding="same")
    return [
        convolution.set(bias=False),
        nn.BatchNorm.default_config().set(input_dim=outputs),
        nn.relu,
        nn.MaxPool2d.default_config().set(window=2),
    ]


class Classifier(nn.Module):
    class Config(nn.Module.Config):
        channels: int = 16

    def __init__(self, cfg, *, parent):
        super().__init__(cfg, parent=parent)
        layers = stage(1, cfg.channels) + stage(cfg.channels, 2 * cfg.channels)
        self.add_child("features", nn.Sequential.default_config().set(layers=layers))
        self.add_child("dropout", nn.Dropout.default_config().set(rate=0.2))
        self.add_child("head", nn.Linear.default_config().set(input_dim=2 * 2 * 2 * cfg.channels, output_dim=10))

    def forward(self, images, labels):
        logits = self.head(self.dropout(self.features(images).reshape(len(images), -1)))
        self.add_summary("accuracy", nn.WeightedSummary(rp.mean(logits.argmax(-1) == labels), len(labels)))
        return nn.cross_entropy(logits, labels).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    epochs = parser.parse_args().epochs

    digits = load_digits()
    pixels = (digits.images[..., None] / 16).astype("float32")
    parts = train_test_split(pixels, digits.target, test_size=0.25, random_state=0, stratify=digits.target)
    images, held_out_images, labels, held_out_labels = map(rp.asarray, parts)
    batches = len(images) // BATCH

    model = Classifier.default_config().set(name="classifier").instantiate()
    print(model)
    init_key, train_key = rp.random.split(rp.random.key(0))
    state = model.init(init_key)
    optimizer = optim.adamw(optim.cosine_decay(0.01, epochs * batches))
    optimizer_state = optimizer.init(state)

    def loss(state, key, rows):
        return nn.functional(model, key, state, (images[rows], labels[rows]), is_training=True)

    @rp.jit(strict=True)
    def step(state, optimizer_state, key, rows):
        grads, outputs = rp.grad(loss, has_aux=True)(state, key, rows)
        state, optimizer_state = optimizer.step(state, grads, optimizer_state)
        return nn.apply_state_updates(state, outputs.state_updates), optimizer_state, outputs.summaries

    for epoch, epoch_key in enumerate(rp.random.split(train_key, epochs), 1):
        order_key, *keys = rp.random.split(epoch_key, batches + 1)
        order = rp.random.permutation(order_key, len(images))[: batches * BATCH].reshape(batches, BATCH)
        summaries = []
        for key, rows in zip(keys, order, strict=True):
            state, optimizer_state, summary = step(state, optimizer_state, key, rows)
            summaries.append(summary)
        print(f"Epoch {epoch}: training accuracy {float(nn.accumulate(summaries)['accuracy'].mean):.1%}")

    _, outputs = nn.functional(model, None, state, (held_out_images, held_out_labels), is_training=False)
    print(f"Held-out accuracy {float(outputs.summaries['accuracy'].mean):.1%} ({step.stats.replays} steps replayed)")


if __name__ == "__main__":
    main()
