# Each target makes the environments that it needs, under .venv/.
PYTHON ?= python$(file < .python-version)
# For the demo: relax (apache-tvm 0.27) or relay (TVM 0.19).
TVM ?= relax

export TOPHUB_LOCATION := NONE
# The package is installed in place, so without this each process would compile its source again.
unexport PYTHONDONTWRITEBYTECODE
# Through the environment, so that the shell never reads a file name as code.
override IMAGE := $(value IMAGE)
export IMAGE

RELAX := .venv/relax/bin
RELAY := .venv/relay/bin
PEERS := .venv/peers/bin
PYTEST = -m pytest --quiet --dist worksteal $(THOROUGH)

.PHONY: demo test test-all quick-relax quick-relay test-thorough lint test-relax test-relay test-emulated-relax test-emulated-relay test-frameworks test-install gpu-check gpu-install gpu-test gpu-bench gpu-sanitize bench bench-networks bench-detectors onnx-table tuned

demo: .venv/$(TVM)/ready .venv/$(TVM)/openvino
	.venv/$(TVM)/bin/python -m demo $${IMAGE:+-- "$$IMAGE"}

test: lint quick-relax quick-relay

# What `test` leaves out.
test-all: test-relax test-relay test-emulated-relax test-emulated-relay test-frameworks test-install

test-thorough: THOROUGH := --thorough
test-thorough: test test-all

lint: .venv/relax/ready
	$(RELAX)/ruff check
	$(RELAX)/ruff format --check
	$(RELAX)/mypy
	$(RELAX)/lint-imports --no-cache

quick-relax quick-relay: quick-%: .venv/%/ready
	.venv/$*/bin/python $(PYTEST) --numprocesses auto --part quick

test-relax test-relay: test-%: .venv/%/ready
	.venv/$*/bin/python $(PYTEST) --numprocesses auto --part rest

test-emulated-relax test-emulated-relay: test-emulated-%: .venv/%/ready
	.venv/$*/bin/python $(PYTEST) --numprocesses auto --device emulator

test-frameworks: .venv/frameworks/ready .venv/frameworks-relay/ready
	.venv/frameworks/bin/python $(PYTEST) --numprocesses auto --frameworks
	.venv/frameworks-relay/bin/python $(PYTEST) --numprocesses auto --frameworks

test-install:
	$(PYTHON) tests/install.py

# Uses no network, so $(PYTHON) must have requirements/gpu.txt already. Each part runs alone too.
GPU_PARTS := gpu-test gpu-bench gpu-sanitize
gpu-check: $(GPU_PARTS)
$(GPU_PARTS): export PYTHONPATH := $(CURDIR)/build/installed$(if $(PYTHONPATH),:$(PYTHONPATH))
$(GPU_PARTS): gpu-install

gpu-install:
	rm -rf build/installed build/lib
	$(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --ignore-requires-python --target build/installed .

gpu-test:
	$(PYTHON) $(PYTEST) --numprocesses auto --maxprocesses 14 --device gpu

gpu-bench:
	$(PYTHON) -m benchmarks.gpu $(OPTIONS)

gpu-sanitize:
	$(PYTHON) -m tests.gpu.sanitize

bench: .venv/relax/ready .venv/relay/ready .venv/peers/ready .venv/powerboxes/ready
	$(RELAX)/python -m benchmarks $(OPTIONS)
	$(if $(OPTIONS),,$(MAKE) bench-networks)
	$(if $(OPTIONS),,$(PEERS)/python -m benchmarks.chart)
	$(RELAX)/python -m benchmarks.mapped
	$(RELAX)/python -m benchmarks.overheads
	$(RELAX)/python -m benchmarks.scaling
	$(RELAX)/python -m benchmarks.compiling
	$(RELAY)/python -m benchmarks.compiling
	$(RELAX)/python -m benchmarks.caching
	$(RELAY)/python -m benchmarks.proposal
	$(RELAX)/python -m benchmarks.recording
	$(RELAX)/python -m benchmarks.tuning

bench-networks: .venv/relax/ready .venv/relay/ready .venv/peers/ready
	$(RELAX)/python -m benchmarks.networks $(OPTIONS)
	$(if $(OPTIONS),,$(PEERS)/python -m benchmarks.networks.chart)

# With no cases, it times the way from a frame to boxes.
bench-detectors: .venv/relax/ready .venv/relay/ready .venv/peers/ready
	$(RELAX)/python -m benchmarks.detectors $(OPTIONS)
	$(if $(OPTIONS),,$(RELAX)/python -m benchmarks.detectors --cases)

# What from_onnx accepts, and its table in the manual, from the cases that are right.
onnx-table: .venv/relax/ready .venv/relay/ready
	PYTHONPATH=tests $(RELAX)/python -m corpus.tabulate
	PYTHONPATH=tests $(RELAY)/python -m corpus.tabulate

tuned: .venv/relax/ready
	$(RELAX)/python -m benchmarks.shipped

.venv/relax/ready: pyproject.toml requirements/develop.txt requirements/lint.txt
	$(PYTHON) -m venv $(@D)
	$(RELAX)/pip install --quiet --no-compile --editable . --requirement requirements/develop.txt --requirement requirements/lint.txt
	touch $@

.venv/relay/ready: pyproject.toml requirements/develop.txt requirements/relay.txt
	$(PYTHON) -m venv $(@D)
	$(RELAY)/pip install --quiet --no-compile --requirement requirements/relay.txt --requirement requirements/develop.txt
	$(RELAY)/pip install --quiet --no-deps --editable .
	touch $@

# For the demo's comparison. Its one other dependency is telemetry.
.venv/%/openvino: .venv/%/ready
	$(@D)/bin/pip install --quiet --no-deps openvino
	touch $@

.venv/frameworks/ready: pyproject.toml requirements/develop.txt requirements/frameworks.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --editable . --requirement requirements/develop.txt --requirement requirements/frameworks.txt
	touch $@

# TVM 0.19, in front of the other environment's frameworks.
.venv/frameworks-relay/ready: .venv/frameworks/ready requirements/relay.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement requirements/relay.txt
	$(@D)/bin/pip install --quiet --no-deps --editable .
	echo $(CURDIR)/$(<D)/lib/python*/site-packages > "$$(echo $(@D)/lib/python*/site-packages)/frameworks.pth"
	touch $@

.venv/peers/ready: requirements/peers.txt
	$(PYTHON) -m venv $(@D)
	$(PEERS)/pip install --quiet --requirement requirements/peers.txt
	$(PEERS)/pip install --quiet --no-deps openvino ultralytics ultralytics-thop
	touch $@

# Apart from the other peers, since its last wheel is for Python 3.13.
.venv/powerboxes/ready:
	PYENV_VERSION=3.13 python3.13 -m venv $(@D)
	$(@D)/bin/pip install --quiet powerboxes scipy
	touch $@
