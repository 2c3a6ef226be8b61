"""Saves and resumes the demo's progress, together with a fingerprint of its text."""

from __future__ import annotations

import hashlib

import reprise as rp
from reprise._demo.corpus import DemoError
from reprise._demo.model import Progress


def fingerprint_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def save(path: str, progress: Progress, fingerprint: str) -> None:
    try:
        rp.save(path, progress | {"text": fingerprint})
    except OSError as error:
        raise DemoError(f"cannot write {path!r}: {error.strerror}") from None
    except ValueError as error:
        raise DemoError(str(error)) from None


def resume(path: str, like: Progress, fingerprint: str) -> Progress:
    try:
        saved = rp.load(path)
        if not isinstance(saved, dict) or not isinstance(saved.get("text"), str):
            raise DemoError(f"{path!r} was not written by `reprise demo --save`")
        if saved["text"] != fingerprint:
            raise DemoError(f"{path!r} was trained on another text; resume it with the same one")
        progress = rp.load(path, like | {"text": fingerprint})
    except OSError as error:
        raise DemoError(f"cannot read {path!r}: {error.strerror}") from None
    except ValueError as error:
        raise DemoError(" ".join(str(error).split())) from None
    del progress["text"]
    return progress
