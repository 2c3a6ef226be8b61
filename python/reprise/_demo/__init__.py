"""`reprise demo`: trains a character-level language model and reports how it went."""

from __future__ import annotations

import statistics
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tqdm import tqdm

import reprise as rp
from reprise._demo import checkpoint, model
from reprise._demo.corpus import Corpus, DemoError, python_documentation, read_text

__all__ = ["DemoError", "run"]

MAX_STEPS = 30_000
MIN_STEPS = 100
EPOCHS = 4  # More would overfit a short text.
EAGER_INTERVAL = 50  # One step in so many runs without jit, so that both ways are timed under the same conditions.
SAVE_SECONDS = 1.0
SAMPLE_LENGTH = 400


@dataclass
class _Timings:
    """Seconds per step, by how the step ran."""

    eager: list[float] = field(default_factory=list)
    recorded: list[float] = field(default_factory=list)
    replayed: list[float] = field(default_factory=list)


def _seconds(action: Callable[[], None]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _train(
    step: Callable[[], None], jitted: Any, progress: model.Progress, losses: list[rp.Tensor], save: Callable[[], None]
) -> _Timings:
    timings = _Timings()
    first, steps, saved_at = progress["count"], progress["steps"], time.monotonic()
    with tqdm(range(first, steps), desc="Training", total=steps, initial=first, unit="step") as bar:
        for index in bar:
            if index % EAGER_INTERVAL == EAGER_INTERVAL - 1:
                timings.eager.append(_seconds(step))
            else:
                replays = jitted.stats.replays
                seconds = _seconds(jitted)
                (timings.replayed if jitted.stats.replays > replays else timings.recorded).append(seconds)
            if index % 100 == 0:
                bar.set_postfix_str(f"loss {statistics.fmean(map(float, losses[-100:])):.2f}", refresh=False)
            if time.monotonic() - saved_at > SAVE_SECONDS:
                save()
                saved_at = time.monotonic()
    save()
    return timings


def _report_speed(timings: _Timings, stats: Any) -> None:
    if not timings.replayed or not timings.eager:
        print("Time per step     not compared: too few steps were replayed")
        return
    eager, replayed = statistics.median(timings.eager), statistics.median(timings.replayed)
    compiling = sum(timings.recorded)
    print(f"Time to compile   {compiling * 1e3:.1f} ms ({stats.recordings} recordings, {stats.breaks} breaks)")
    print(f"Time per step     eager {eager * 1e6:.0f} us, replayed {replayed * 1e6:.0f} us ({eager / replayed:.1f}x)")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() or character in "\n\t" else " " for character in text)


def _draw(jitted: Any, path: str) -> None:
    explanation = rp.explain(jitted)
    if not explanation.regions:
        raise DemoError("cannot draw the step: none was recorded")
    if not any(region.successors for region in explanation.regions):
        # Each region is a whole step. The last one was recorded once the learning rate was known to change.
        explanation = replace(explanation, regions=explanation.regions[-1:])
    try:
        explanation.save(path)
    except (OSError, RuntimeError) as error:
        raise DemoError(f"cannot draw the step: {error}") from None
    print(f"Drew the step in {path}")


def run(
    path: str | None, steps: int | None, graph_path: str | None, save_path: str | None, resume_path: str | None
) -> None:
    text = python_documentation() if path is None else read_text(path)
    corpus, fingerprint = Corpus.of(text), checkpoint.fingerprint_of(text)
    net = model.CharacterModel.default_config().set(name="demo", alphabet_size=len(corpus.alphabet)).instantiate()
    train_key, sample_key = rp.random.split(rp.random.key(0))
    progress = model.begin(net, train_key, max(MIN_STEPS, min(MAX_STEPS, EPOCHS * len(corpus.train) // model.BATCH)))
    if resume_path is not None:
        progress = checkpoint.resume(resume_path, progress, fingerprint)
    progress["steps"] = steps or progress["steps"]
    if progress["count"] > progress["steps"]:
        raise DemoError(f"{resume_path!r} has already taken {progress['count']} steps; --steps counts those too")

    def save() -> None:
        if save_path is not None:
            checkpoint.save(save_path, progress, fingerprint)

    save()  # A path that cannot be written is better found now.
    source = "Python's documentation" if path is None else repr(path)
    print(f"Learning {source}: {len(text):,} characters, {len(corpus.alphabet)} symbols", flush=True)
    if resume_path is not None:
        print(f"Resuming at step {progress['count']:,} of {progress['steps']:,}", flush=True)

    losses: list[rp.Tensor] = []
    step = model.make_step(net, progress, rp.asarray(corpus.train), losses)
    jitted = rp.jit(step)
    timings = _train(step, jitted, progress, losses, save)

    parameters = progress["parameters"]
    symbols = model.sample(net, parameters, sample_key, corpus.train[: model.CONTEXT], SAMPLE_LENGTH)
    written = _printable("".join(corpus.alphabet[symbol] for symbol in symbols))
    print(f"\nSample:\n{textwrap.indent(written, '  | ', lambda line: True)}\n")
    held_out = float(model.loss(parameters, net, rp.asarray(corpus.held_out_windows(model.CONTEXT))))
    print(f"Held-out loss     {held_out:.3f} nats per character (bigram model: {corpus.bigram_loss():.3f})")
    _report_speed(timings, jitted.stats)

    if graph_path is not None:
        _draw(jitted, graph_path)
