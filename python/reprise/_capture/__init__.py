"""The Python half of capture: the rules for known callables, and bodies that stand in for C code.

The interpreter inlines these bodies, so it sees each read and each call of user code that CPython's C code would have
made. They have to keep CPython's order of calls and its messages. Where only an error is left to raise, they pass the
real operation to `call_failing`, which runs it outside the recording.
"""

from __future__ import annotations

from reprise._capture import helpers, numpy, rules
from reprise._core import capture as _native

_native.install_helpers(helpers.BY_NAME)
rules.install()
numpy.install()
