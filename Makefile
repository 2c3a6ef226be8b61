# Every target does its own set-up, and is quick when nothing has changed.

PY := .venv/bin/python

.PHONY: build demo test test-all bench lint fuzz clean

build:
	@scripts/build.sh _core

demo: build
	@.venv/bin/reprise demo $(if $(FILE),"$(FILE)")

test:
	@scripts/build.sh all
	ctest --test-dir build/default --output-on-failure -j 2
	$(PY) -m pytest -q -n auto --dist loadfile

test-all:
	@scripts/test-python.sh 3.11 3.12 3.13 3.14 3.15

bench: build
	@scripts/bench.sh $(ARGS)

lint:
	@scripts/lint.sh

fuzz: build
	$(PY) tests/capture/fuzz.py --programs 50000

clean:
	rm -rf build .venv .venv-* python/reprise/*.so
