"""Writes figures as Markdown, and puts them between the markers of a page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return "none"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 2 else 2}f}{unit}"


def ratio(value: float | None) -> str:
    """A speed-up, in bold where the peer wins."""
    return f"**{number(value, 'x')}**" if value is not None and value < 1 else number(value, "x")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(heads) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, rule, *rows))


def replace_section(page: Path, name: str, text: str) -> None:
    """Replaces what stands between `<!-- name -->` and `<!-- end -->`."""
    section = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    updated, count = section.subn(lambda found: f"{found[1]}\n{text.strip()}\n\n{found[2]}", page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} needs one pair of the markers <!-- {name} --> and <!-- end -->")
    page.write_text(updated, "utf-8")
