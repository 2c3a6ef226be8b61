# Every target does its own set-up, and is quick when nothing has changed.

PY := .venv/bin/python

.PHONY: build demo test test-oldest test-all bench lint sanitize fuzz fuzz-loaders reference dist test-dist test-install test-clang test-arm clean

build:
	@scripts/build.sh _core

demo: build
	@scripts/demo.sh $(if $(FILE),"$(FILE)")

test:
	@scripts/build.sh all
	ctest --test-dir build/default --output-on-failure -j 2
	$(PY) -m pytest -q -n auto --dist loadfile

test-oldest: build
	@scripts/test-oldest.sh

test-all:
	@scripts/test-python.sh

bench: build
	@scripts/bench.sh $(ARGS)

lint:
	@scripts/lint.sh

sanitize:
	@scripts/sanitize.sh

fuzz:
	@scripts/fuzz.sh $(VERSIONS)

fuzz-loaders:
	@scripts/fuzz-loaders.sh $(DURATION)

reference: build
	$(PY) scripts/reference.py
	$(PY) scripts/numpy_table.py

dist:
	@scripts/dist.sh

test-dist: dist
	@scripts/test-dist.sh

test-install: build
	@scripts/test-install.sh

test-clang:
	@scripts/test-clang.sh

test-arm:
	@scripts/test-arm.sh $(PARTS)

clean:
	rm -rf build dist .venv .venv-* python/reprise/*.so
