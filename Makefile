PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench bench-docs crds soak help setup lint test test-kind demo cluster lock

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 11

setup: ## Make .venv/ and .tools/, without root
	@$(PYTHON) scripts/setup_python.py
	@$(BIN)/python scripts/setup_tools.py

lint: setup ## Check style, types and layering
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	.tools/env/bin/shellcheck link/jvmpods_link/sidecar/entrypoint.sh
	$(BIN)/lint-imports

test: lint ## Lint, then run the quick tests; takes SDK=apache|offline
	$(BIN)/pytest -m "not slow" --numprocesses=3 --dist=loadfile

test-kind: export JVMPODS_CLUSTER = kind
test-kind: test ## As test, on kind; needs Docker

demo: setup ## Run the examples on a local cluster; takes EXAMPLE=name, SDK=apache|offline and KEEP=1
	@KEEP="$(KEEP)" EXAMPLE="$(EXAMPLE)" $(BIN)/python -m devenv.demo

cluster: setup ## Keep a cluster up, for test runs with JVMPODS_REUSE_CLUSTER=1
	@$(BIN)/python -m devenv.cluster

lock: ## Bring requirements-dev.txt in line with pyproject.toml
	@$(PYTHON) scripts/setup_python.py --lock

.PHONY: image
image: ## Build the image with Docker, Podman or buildah; takes IMAGE=, BASE_IMAGE=, PLATFORM= and BUILDER=
	@$(PYTHON) scripts/build_image.py $(IMAGE:%=--tag %) $(BASE_IMAGE:%=--base %) $(PLATFORM:%=--platform %) $(BUILDER:%=--builder %)

.PHONY: test-vm
test-vm: setup ## Test the image and the pod on a real kubelet in QEMU; needs root
	JVMPODS_CLUSTER=vm $(BIN)/pytest tests/vm --timeout=1800 --junitxml=build/test-vm.xml

crds: setup ## Generate the CRDs, the schema of jvmpods.yaml and the chart's version
	$(BIN)/python -m devenv.chart_version
	$(BIN)/python -m jvmpods_api.crd crds charts/jvmpods/files/crds
	$(BIN)/python -m jvmpods_coordinator.config.bundle_schema docs/jvmpods.schema.json

bench: setup ## Compare with the stock coordinator and KubernetesPodOperator; takes ARGS= and SDK=
	$(BIN)/python -m benchmarks $(ARGS)

bench-docs: setup ## Generate the docs' figures; RESULT=build/bench.json publishes that run
	$(BIN)/python -m benchmarks.publish $(RESULT)

soak: setup ## Run 150 tasks under random faults; takes ARGS=
	$(BIN)/python -m benchmarks.soak $(ARGS)
