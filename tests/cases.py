"""Runs many cases in one test."""


def check_each(cases, check):
    """Cases come in batches, since most take less time than a test does to set up."""
    failures = []
    for case in cases:
        try:
            check(case)
        except Exception as error:
            failures.append(f"{case}: {error!r}"[:700])
    assert not failures, "\n".join(failures)
