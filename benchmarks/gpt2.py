"""distilgpt2 beside PyTorch: how far the logits differ, and tokens per second of greedy decoding with a cache.

TORCH_PYTHON names a Python that has torch and transformers. This one needs huggingface_hub and tokenizers.
"""

from __future__ import annotations

import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

PROMPT = "The quick brown fox jumps over the lazy dog, and then it runs into the forest, where"
TOKENS = 64
ROUNDS = 3


def timed(tokens: Iterator[int]) -> tuple[list[int], float]:
    """The tokens, and the median seconds for one of them."""
    found, times = [], []
    for token in tokens:
        found.append(token)
        times.append(time.perf_counter())
    return found, float(np.median(np.diff(times)))


def run_torch(folder: str, prompt: list[int], results: str) -> None:
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()

    def generate() -> Iterator[int]:
        ids, cache = torch.tensor([prompt]), None
        for _ in range(TOKENS):
            output = model(ids, past_key_values=cache, use_cache=True)
            ids, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
            yield int(ids)

    tokens, seconds = min((timed(generate()) for _ in range(ROUNDS)), key=lambda pair: pair[1])
    logits = model(torch.tensor([prompt + tokens])).logits[0].numpy()
    np.savez(results, tokens=tokens, seconds=seconds, logits=logits, version=str(torch.__version__))


def main() -> None:
    from tokenizers import Tokenizer

    import reprise as rp

    if "TORCH_PYTHON" not in os.environ:
        sys.exit("Set TORCH_PYTHON to a Python that has torch and transformers.")
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gpt2.py"))
    folder = example["fetch"]("distilbert/distilgpt2")
    prompt = list(Tokenizer.from_file(str(folder / "tokenizer.json")).compile().encode(PROMPT).ids)
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch) / "torch.npz"
        subprocess.run([os.environ["TORCH_PYTHON"], __file__, folder, results, *map(str, prompt)], check=True)
        peer = dict(np.load(results))

    model, state = example["load"](folder)
    runs = (timed(example["generate"](model, state, prompt, TOKENS, 0, rp.random.key(0))) for _ in range(ROUNDS))
    tokens, seconds = min(runs, key=lambda pair: pair[1])
    logits, _ = rp.nn.functional(model, None, state, (rp.asarray(prompt + tokens),), is_training=False)
    assert tokens == peer["tokens"].tolist(), "the two chose different tokens"
    difference = float(abs(logits - peer["logits"]).max())
    print(f"Largest difference of logits over {len(logits)} positions: {difference:.1e}")
    print(f"Tokens per second: Reprise {1 / seconds:.1f}, PyTorch {peer['version']} {1 / peer['seconds']:.1f}")
    assert difference < 1e-3


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_torch(sys.argv[1], [int(token) for token in sys.argv[3:]], sys.argv[2])
    else:
        main()
