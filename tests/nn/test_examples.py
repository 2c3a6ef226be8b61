"""Runs the Python examples at a small size."""

import json
import pathlib
import re
import runpy
import signal
import subprocess
import sys

import numpy as np
import safetensors.numpy
import tokenizers

import reprise as rp

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
DATA_PARALLEL = EXAMPLES / "data_parallel.py"


def run_example(*arguments):
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_classifier_reaches_97_percent():
    printed = run_example(EXAMPLES / "digits.py", "--epochs", "6")
    accuracy, replays = re.search(r"Held-out accuracy ([\d.]+)% \((\d+) steps", printed).groups()
    assert float(accuracy) >= 97 and int(replays) >= 6 * 42 - 2


def test_two_ranks_end_with_the_parameters_of_one(tmp_path, mpirun):
    run_example(DATA_PARALLEL, "--steps", "100", "--checkpoint", tmp_path / "one")
    finished = mpirun(DATA_PARALLEL, "--steps", "100", "--checkpoint", tmp_path / "two")
    assert finished.returncode == 0 and re.search(r"\(99 replayed\)", finished.stdout), finished
    one, two = (np.concatenate(rp.tree.leaves(rp.load(tmp_path / name)["params"]), None) for name in ("one", "two"))
    np.testing.assert_allclose(two, one, atol=1e-5)


def test_a_killed_run_resumes_to_the_same_bits(tmp_path):
    command = [DATA_PARALLEL, "--steps", "5000", "--checkpoint"]
    run_example(*command, tmp_path / "unbroken")
    with subprocess.Popen([sys.executable, *command, tmp_path / "killed"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    assert process.returncode == -signal.SIGKILL and 0 < int(rp.load(tmp_path / "killed")["optimizer"]["count"]) < 5000
    assert "Step 50:" not in run_example(*command, tmp_path / "killed")
    assert (tmp_path / "killed").read_bytes() == (tmp_path / "unbroken").read_bytes()


def write_small_gpt2(folder, width=8, heads=2, layers=2):
    shapes = {"wte.weight": (30, width), "wpe.weight": (12, width), "ln_f.weight": (width,), "ln_f.bias": (width,)}
    sizes = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
        "ln_1": (1,),
        "ln_2": (1,),
    }
    for layer in range(layers):
        for name, factors in sizes.items():
            shapes[f"h.{layer}.{name}.weight"] = tuple(factor * width for factor in factors)
            shapes[f"h.{layer}.{name}.bias"] = (factors[-1] * width,)
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.5, shape).astype("float32") for name, shape in shapes.items()}
    safetensors.numpy.save_file({f"transformer.{name}": w for name, w in weights.items()}, folder / "model.safetensors")
    settings = {"vocab_size": 30, "n_positions": 12, "n_embd": width, "n_head": heads, "n_layer": layers}
    (folder / "config.json").write_text(json.dumps(settings | {"layer_norm_epsilon": 1e-5}))
    return weights


def plain_gpt2(weights, ids, heads=2, layers=2):
    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][ids].astype(float) + weights["wpe.weight"][: len(ids)]
    for h in (f"h.{layer}" for layer in range(layers)):
        q, k, v = linear(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn").reshape(len(ids), 3, heads, -1).transpose(1, 2, 0, 3)
        scores = np.tril(np.exp(q @ k.mT / q.shape[-1] ** 0.5))
        x = x + linear(np.hstack(scores / scores.sum(-1, keepdims=True) @ v), f"{h}.attn.c_proj")
        u = linear(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        x = x + linear(u * (1 + np.tanh((2 / np.pi) ** 0.5 * (u + 0.044715 * u**3))) / 2, f"{h}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


def test_gpt2_agrees_with_a_plain_implementation(tmp_path):
    weights, example = write_small_gpt2(tmp_path), runpy.run_path(str(EXAMPLES / "gpt2.py"))
    model, state = example["load"](example["fetch"](tmp_path))
    ids = [3, 14, 15, 9]
    ids += example["generate"](model, state, ids, 8, 0, rp.random.key(0))
    expected = plain_gpt2(weights, ids)
    logits, _ = rp.nn.functional(model, None, state, (rp.asarray(ids),), is_training=False)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert ids[4:] == expected.argmax(-1)[3:-1].tolist()


def test_gpt2_continues_a_text(tmp_path):
    write_small_gpt2(tmp_path)
    vocabulary = {letter: number for number, letter in enumerate("abcdefghijklmnopqrstuvwxyzABCD")}
    tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [])).save(str(tmp_path / "tokenizer.json"))
    text, _, speed = run_example(EXAMPLES / "gpt2.py", "abc", "--model", tmp_path, "--tokens", "5").splitlines()
    assert re.fullmatch(r"abc\w{5}", text.replace(" ", "")) and "tokens per second" in speed
