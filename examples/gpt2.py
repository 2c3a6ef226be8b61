"""Continues a text with GPT-2: `python examples/gpt2.py "Once upon a time"`.

It needs `pip install huggingface_hub 'tokenizers>=1'`.
Unless --model names a folder, it downloads distilgpt2 (350 MB).
"""

import argparse
import json
import time
from pathlib import Path

import reprise as rp
from reprise import nn


class GPT2(nn.Module):
    class Config(nn.Module.Config):
        vocabulary: int = nn.REQUIRED
        positions: int = nn.REQUIRED
        layers: int = nn.REQUIRED
        block: nn.TransformerBlock.Config = nn.TransformerBlock.default_config().set(
            causal=True, activation=nn.gelu_tanh
        )

    def __init__(self, cfg, *, parent):
        super().__init__(cfg, parent=parent)
        embedding = nn.Embedding.default_config().set(dim=cfg.block.dim)
        self.add_child("tokens", embedding.clone(num_embeddings=cfg.vocabulary))
        self.add_child("positions", embedding.clone(num_embeddings=cfg.positions))
        self.blocks = [self.add_child(f"block{number}", cfg.block) for number in range(cfg.layers)]
        self.add_child("norm", cfg.block.norm.clone(input_dim=cfg.block.dim))

    def forward(self, ids):
        """Return the logits of the token after each of `ids`."""
        x = self.tokens(ids) + self.positions(rp.arange(ids.shape[-1]))
        for block in self.blocks:
            x = block(x)
        return self._logits(x)

    def extend(self, ids, caches):
        """Read the tokens that follow those in the caches. Return the next token's logits, and new caches."""
        x = self.tokens(ids) + self.positions(caches[0].length + rp.arange(ids.shape[-1]))
        extended = []
        for block, cache in zip(self.blocks, caches, strict=True):
            x, cache = block.extend(x, cache)
            extended.append(cache)
        return self._logits(x[..., -1, :]), extended

    def _logits(self, x):
        x = self.norm(x)
        with nn.child_context("readout", module=self.tokens):
            return self.tokens.attend(x)


def load(folder):
    """Return the model and its state, from a folder with Hugging Face's config.json and model.safetensors."""
    settings = json.loads((folder / "config.json").read_text("utf-8"))
    cfg = GPT2.default_config().set(name="gpt2", vocabulary=settings["vocab_size"], positions=settings["n_positions"])
    cfg.block.set(dim=settings["n_embd"], num_heads=settings["n_head"]).norm.eps = settings["layer_norm_epsilon"]
    model = cfg.set(layers=settings["n_layer"]).instantiate()
    weights = {
        name.removeprefix("transformer."): value for name, value in rp.load(folder / "model.safetensors").items()
    }

    def linear(name):
        return {"weight": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}

    def norm(name):
        return {"scale": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}

    def block(name):
        thirds = {key: rp.split(value, 3, axis=-1) for key, value in linear(f"{name}.attn.c_attn").items()}
        query, key, value = ({key: parts[third].copy() for key, parts in thirds.items()} for third in range(3))
        return {
            "attention_norm": norm(f"{name}.ln_1"),
            "attention": {"query": query, "key": key, "value": value, "output": linear(f"{name}.attn.c_proj")},
            "hidden_norm": norm(f"{name}.ln_2"),
            "hidden": linear(f"{name}.mlp.c_fc"),
            "output": linear(f"{name}.mlp.c_proj"),
        }

    state = {"tokens": {"weight": weights["wte.weight"]}, "positions": {"weight": weights["wpe.weight"]}}
    blocks = {f"block{number}": block(f"h.{number}") for number in range(cfg.layers)}
    return model, state | blocks | {"norm": norm("ln_f")}


def generate(model, state, prompt, count, temperature, key):
    """Yield `count` tokens that continue the list `prompt`. A temperature of 0 always takes the likeliest."""

    @rp.jit(strict=True)
    def advance(ids, caches, key):
        (logits, caches), _ = nn.functional(model, None, state, (ids, caches), method="extend", is_training=False)
        token = rp.random.categorical(key, logits / temperature) if temperature else logits.argmax()
        return token[None], caches

    ids, caches = rp.asarray(prompt), [block.init_cache((), len(prompt) + count) for block in model.blocks]
    for token_key in rp.random.split(key, count):
        ids, caches = advance(ids, caches, token_key)
        yield ids.item()


def fetch(name):
    """Return a folder with the files of a model on the Hugging Face hub. A folder stands for itself."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import hf_hub_download

    paths = [hf_hub_download(name, file) for file in ("config.json", "tokenizer.json", "model.safetensors")]
    return Path(paths[0]).parent


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--tokens", type=int, default=60)
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    folder = fetch(options.model)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    model, state = load(folder)
    prompt = list(tokenizer.encode(options.prompt).ids)
    if not prompt or not 0 < options.tokens <= model.config.positions - len(prompt):
        parser.error(f"the prompt and --tokens need at least 1 token each, and at most {model.config.positions} in all")

    start = time.perf_counter()
    tokens = list(generate(model, state, prompt, options.tokens, options.temperature, rp.random.key(options.seed)))
    print(tokenizer.decode(prompt + tokens))
    print(f"\n{len(tokens) / (time.perf_counter() - start):.1f} tokens per second, recording included")


if __name__ == "__main__":
    main()
