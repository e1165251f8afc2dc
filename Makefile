# Each target makes its own virtual environment. `make specs ARGS="-k softmax"` passes arguments to pytest.
PYTHON ?= python3
TORCH ?= torch==2.13.0

.PHONY: specs test test-oldest lint

specs: .venv-specs/ready
	.venv-specs/bin/python -m pytest specs $(ARGS)

test: .venv-test/ready
	.venv-test/bin/python -m pytest tests -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-oldest: .venv-oldest/ready
	.venv-oldest/bin/python -m pytest tests/checks tests/subjects tests/backends/test_interpreter.py specs/core specs/tuples.yaml $(ARGS)

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

.venv-specs/ready .venv-oldest/ready: EXTRAS = triton
# The oldest Triton and pytest that specrun supports.
.venv-oldest/ready: MORE = "triton==3.6.*" "pytest==8.4.*"
.venv-test/ready: EXTRAS = triton,jax,tilelang,dev
# With it jax-triton compiles for NVIDIA on a machine that has no GPU.
.venv-test/ready: MORE = jax-cuda13-plugin

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "$(TORCH)" --editable ".[$(EXTRAS)]" $(MORE)
	touch $@
