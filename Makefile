# Each target makes its own virtual environment. `make specs ARGS="-k softmax"` passes arguments to pytest.
PYTHON ?= python3
TORCH ?= torch==2.13.0

.PHONY: specs test test-oldest test-between lint

specs: .venv-specs/ready
	.venv-specs/bin/python -m pytest specs $(ARGS)

test: .venv-test/ready
	.venv-test/bin/python -m pytest tests -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# What touches Triton's internals.
test-oldest: .venv-triton-3.6/ready
	$(call with_triton,3.6) -m pytest tests/checks tests/subjects tests/backends specs/core specs/tuples.yaml $(ARGS)

# Traced kernels must compile under every supported Triton.
test-between: .venv-triton-3.7/ready .venv-triton-3.8/ready
	$(call with_triton,3.7) -m pytest tests/checks/traced/test_binaries.py $(ARGS)
	$(call with_triton,3.8) -m pytest tests/checks/traced/test_binaries.py $(ARGS)

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

.venv-specs/ready: EXTRAS = triton
.venv-test/ready: EXTRAS = triton,jax,tilelang,dev
# With it jax-triton compiles for NVIDIA on a machine that has no GPU.
.venv-test/ready: MORE = jax-cuda13-plugin

.venv-specs/ready .venv-test/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "$(TORCH)" --editable ".[$(EXTRAS)]" $(MORE)
	touch $@

# An earlier Triton lies in a folder that goes ahead of .venv-specs on the path, which spares installing torch again.
with_triton = PYTHONPATH="$(CURDIR)/.venv-triton-$(1)" .venv-specs/bin/python
# With the oldest Triton goes the oldest pytest that specrun supports, and what the tests need besides.
.venv-triton-3.6/ready: MORE = "pytest==8.4.*" hypothesis

.venv-triton-%/ready: .venv-specs/ready
	.venv-specs/bin/python -m pip install --quiet --upgrade --target $(@D) "triton==$*.*" $(MORE)
	touch $@
