"""Draws speed-ups as bars on logarithmic axes, in SVG."""

from __future__ import annotations

import math
from html import escape

from markdown import number

Bars = dict[str, float]  # The speed-up of each program.

LABEL_WIDTH, PANEL_WIDTH, NOTE_WIDTH, ROW_HEIGHT, TOP = 160, 320, 70, 18, 40


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(left: float, title: str, speed_ups: list[float]) -> list[str]:
    powers = [math.log10(speed_up) for speed_up in speed_ups]
    low, high = min(0, *powers), max(1, *powers)
    bottom = TOP + ROW_HEIGHT * len(powers)

    def position(power: float) -> float:
        return left + (power - low) / (high - low) * (PANEL_WIDTH - NOTE_WIDTH)

    shapes = [text(left, 24, title, 'font-weight="bold"')]
    for power in range(int(high) + 1):
        shapes.append(f'<path d="M{position(power):.0f} {TOP}V{bottom}" stroke="{"#ddd" if power else "#555"}"/>')
        shapes.append(text(position(power), bottom + 16, f"{10**power:,}x", 'text-anchor="middle" fill="#555"'))
    for row, (power, speed_up) in enumerate(zip(powers, speed_ups, strict=True)):
        start, end = sorted((position(0), position(power)))
        y, colour = TOP + ROW_HEIGHT * row + 4, "#2a6fb0" if power >= 0 else "#c0392b"
        shapes.append(f'<rect x="{start:.0f}" y="{y}" width="{max(end - start, 1):.0f}" height="13" fill="{colour}"/>')
        shapes.append(text(end + 6, y + 11, number(speed_up, "x")))
    return shapes


def draw(panels: dict[str, Bars]) -> str:
    """Every panel has the same programs, and the first gives their order."""
    workloads = list(next(iter(panels.values())))
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(panels), TOP + ROW_HEIGHT * len(workloads) + 28
    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for row, workload in enumerate(workloads):
        shapes.append(text(LABEL_WIDTH - 10, TOP + ROW_HEIGHT * row + 15, workload, 'text-anchor="end"'))
    for column, (title, bars) in enumerate(panels.items()):
        shapes += panel(LABEL_WIDTH + PANEL_WIDTH * column, title, [bars[name] for name in workloads])
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="12">', *shapes, "</svg>\n"])
