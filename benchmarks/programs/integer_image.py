"""Sharpens and requantises a picture in integer arithmetic."""

import numpy as np

WANT = "jit"


def sharpen(picture):
    p = picture.astype(np.int32)
    edge = 4 * p[1:-1, 1:-1] - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
    return np.clip(p[1:-1, 1:-1] + (3 * edge >> 2), 0, 255).astype(np.uint8) // 5


def make():
    return sharpen, (np.random.default_rng(5).integers(256, size=(1200, 1600), dtype=np.uint8),)
