"""The words for why a region ended, a loop did not link or a function was left to CPython, and what to do about it."""

from __future__ import annotations

import dataclasses
import linecache
from types import CodeType
from typing import Any

_MOVE_OUT = "move it out of the jitted function, or into an @rp.static_code function"

# The cause, and the remedy if there is one. The keys are the names of `Reason` in C++.
BREAKS = {
    "unknown_call": ("it calls {}, which is native code that capture cannot see into", _MOVE_OUT),
    "unknown_attribute": ("the attribute {} is computed by native code", "read it before the call and pass it in"),
    "unknown_iterator": (
        "it advances a {} that capture did not make",
        "make the iterator inside the jitted function, or pass in a list",
    ),
    "unknown_operand": (
        "native code would have to look into these values: {}",
        "use tensors, plain ndarrays, numbers, strings and built-in containers here, in a form that capture knows",
    ),
    "marked_opaque": ("{} is marked with rp.opaque", "remove the mark, or use @rp.static_code if it returns None"),
    "library": ("it calls {}, in a library that capture does not follow", _MOVE_OUT),
    "coroutine": ("{} is a coroutine function", "jit the synchronous part of it"),
    "introspection": (
        "the function called here uses {}(), which needs a real frame",
        "move that into another function",
    ),
    "instruction": ("the function called here uses syntax that capture lacks ({})", "move that into another function"),
    "finalizer": ("it makes a {}, whose class has __del__", "make the object outside the jitted function"),
}
_USE_ARRAYS = "keep the data in arrays and the loops over ranges, or jit only the numerical part"
_FEWER_CASES = "keep shapes and types fixed, and pass what changes as numbers or arrays"
_BOUNDARIES = {
    "static_code": ("the static code {} runs", "call it less often"),
    "outside_state": (
        "an operation runs for real, since a recording cannot hold it ({})",
        "move it out of the loop or the jitted function",
    ),
    "raises": (
        "an operation runs for real, since it raised when it was recorded",
        "test first, so that it need not raise",
    ),
    "changing_value": (
        "an operation runs for real, since it needs a value that keeps changing",
        "use an array in the place of a container whose size or keys change",
    ),
    "inner_jit": ("a jitted function replays its own regions", "ask rp.explain about that function"),
    "followed_write": (
        "a write that a gradient follows runs for real, since it is to an array from an earlier region",
        "remove whatever else ends a region between making that array and writing to it",
    ),
    "costly": ("CPython runs {}, since recording it would cost more than it can save", _USE_ARRAYS),
    "open_transform": ("a transform works on its real tape, since it stays open past the end of a region", ""),
    "value_read": ("Python needs a value that the schedule computes", "keep it in an array, as with np.where"),
    "read_after_write": ("a container is read after a write that a recording cannot follow", "use an array for it"),
    "branch": ("the path through the code varies", "compute both sides, and choose with np.where"),
    "loop": ("a loop comes round", ""),
    "size": ("the region is full", _USE_ARRAYS),
    "cleanup": ("a generator that was left unfinished is closed", "use a list in its place"),
}
_EVENTS = {
    "rerecorded": ("{}", "if this keeps happening, pass changing numbers as tensors and keep shapes and types fixed"),
    "refused": ("a recording was given up, because {}", ""),
    "unlinked": (
        "this loop is replayed one region at a time, and not as native code, because {}",
        "keep to numbers and arrays in it, or move that part out of it",
    ),
    "bounded": ("there are too many recordings from here, so new cases now run as plain Python", _FEWER_CASES),
    "unaffordable": (
        "recordings have cost more than they saved, so new cases run as plain Python for now",
        _FEWER_CASES,
    ),
    "costly": ("this is left to CPython for now, since capturing it cost more than it saved", _USE_ARRAYS),
    "rested": (
        "the regions hold too little to pay, so most calls now run as plain Python",
        "remove the breaks in hot loops",
    ),
    "unrecorded": ("no recording applies, so this runs as plain Python", _FEWER_CASES),
    "warning": ("NumPy runs this itself, to give a warning", "mend its cause, or put the call under np.errstate"),
    "widened": (
        "float64 values meet float32 ones, so the result and what follows from it are float64, which is slower",
        "if float32 is meant, convert the data with .astype(np.float32), and NumPy's scalars with float()",
    ),
    "observed": (
        "nothing is replayed, since a hook or a transform has to see each operation",
        "leave the hook, or put jit outside the transform",
    ),
}
# Remedies for what a loop cannot link, by the name of the refusal.
_LINK_REMEDIES = {
    name: remedy
    for names, remedy in {
        "walks_objects looks_into_varying": "keep the items' numbers in arrays, and loop over an index",
        "varying_key changes_keys odd_key": "number the keys before the loop, and use an array",
        "reads_appended_list reads_written_list reads_far_back": "make an array before the loop, and fill it",
        "mixes_list unstable_types": "give each variable and list one type from the start, as with 0.0 for 0",
        "indexes_made_list replaces_made_item": "use an array in the place of that list",
        "crossing_copy": "copy the source first",
    }.items()
    for name in names.split()
}


@dataclasses.dataclass(frozen=True)
class Finding:
    """Something that happened at a line of the user's code. `name` says what, in a word that programs can test."""

    file: str
    line: int
    function: str
    reason: str
    remedy: str = ""
    name: str = ""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        lines = [f"{self.place}: {self.reason}", self.source, self.remedy and f"Remedy: {self.remedy}."]
        return "\n    ".join(line for line in lines if line)


def finding_at(
    location: tuple[CodeType | None, int], fallback: CodeType | None, reason: str, remedy: str = "", name: str = ""
) -> Finding:
    code, line = location
    if code is None and fallback is not None:
        code, line = fallback, fallback.co_firstlineno
    if code is None:
        return Finding("<native>", 0, "the call itself", reason, remedy, name)
    return Finding(code.co_filename, line, code.co_qualname, reason, remedy, name)


def of_interruption(interruption: tuple[str, str, Any], fallback: CodeType | None) -> Finding:
    reason, subject, location = interruption
    cause, remedy = BREAKS.get(reason) or _BOUNDARIES[reason]
    return finding_at(location, fallback, cause.format(subject or "this call"), remedy, reason)


def of_event(event: tuple[str, str, str, Any], fallback: CodeType | None) -> Finding:
    kind, refusal, text, location = event
    cause, remedy = _EVENTS[kind]
    remedy = _LINK_REMEDIES.get(refusal, remedy) if kind == "unlinked" else remedy
    return finding_at(location, fallback, cause.format(text), remedy, refusal or kind)
