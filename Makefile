# Every target installs what it needs into .venv. ARGS goes to the command: make up ARGS="--brokers 3".
PYTHON ?= python3
BIN := .venv/bin
# Without cached bytecode, each process of a cluster takes twice as long to start.
unexport PYTHONDONTWRITEBYTECODE
SPARK_PINS := docker/spark/requirements.txt
GENERATED := headrace_core/generated gateway/protocol/generated docs/settings.md docs/compatibility.md

.PHONY: up test test-faults test-interop test-console test-kerberos test-package test-containers test-jaeger test-audit-image test-spark pipeline demo simulate faults soak fixture fuzz bench bench-footprint bench-recovery bench-scale bench-cleaner bench-groups bench-telemetry bench-quotas bench-diskless bench-pipeline bench-operations bench-steadiness bench-console bench-audit lint format generate check-generated native pins

up: native
	$(BIN)/headrace up $(ARGS)

test: native
	$(BIN)/python -m benchmarks.testbed
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder --ignore=tests/agents --ignore=tests/console $(ARGS)

test-faults: native
	$(BIN)/python -m benchmarks.testbed --s3
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder tests/faults tests/agents $(ARGS)

test-interop: native
	$(BIN)/python -m benchmarks.testbed
	$(BIN)/python -m tests.ecosystem
	$(BIN)/pytest -m interop -n 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

# It uses the Chromium on PATH, or else fetches Debian's.
test-console: native
	$(BIN)/python -m benchmarks.testbed.chromium
	$(BIN)/pytest -m "" -n 2 --dist loadgroup --no-loadscope-reorder tests/console $(ARGS)

# On Debian it needs krb5-kdc, krb5-admin-server, krb5-user and libkrb5-dev.
test-kerberos: native
	$(BIN)/uv pip install -q -p $(BIN)/python gssapi==1.12.0
	$(BIN)/python -m benchmarks.testbed
	$(BIN)/pytest -m kerberos tests/security $(ARGS)

# Builds and installs the package twice, which takes minutes.
test-package: .venv/installed
	$(BIN)/pytest -m package $(ARGS)

# Builds the image, and runs the Compose file. Where `docker info` fails, it starts an engine, which takes root.
test-containers: .venv/installed
	$(BIN)/python -m tests.containers $(ARGS)

# The first run builds Jaeger, which takes Go and five minutes.
test-jaeger: .venv/installed
	$(BIN)/python -m tests.containers --marker jaeger $(ARGS)

test-audit-image: .venv/installed
	$(BIN)/python -m tests.containers --marker audit_image $(ARGS)

test-spark: native .venv/spark
	$(BIN)/pytest tests/spark_jobs $(ARGS)

pipeline: native .venv/spark
	rm -rf headrace-pipeline
	$(BIN)/python examples/pipeline/run.py headrace-pipeline

demo: native .venv/spark
	rm -rf headrace-demo
	$(BIN)/python examples/demo.py headrace-demo

# ARGS="--seeds 1000", or ARGS="--replay SEED".
simulate: native
	$(BIN)/python -m tests.simulation $(ARGS)

# ARGS="--minutes 30 --separate".
faults: native
	$(BIN)/python -m tests.faults $(ARGS)

# It takes an hour. ARGS="--minutes 10 --separate".
soak: native
	$(BIN)/python -m tests.soak --minutes 60 $(ARGS)

# ARGS=NAME. docs/upgrades.md says when one is due.
fixture: native .venv/spark
	$(BIN)/python -m tests.upgrades $(ARGS)

# ARGS="--targets batches --minutes 5". atheris has wheels for few platforms, so it is not among the pins.
fuzz: native
	$(BIN)/uv pip install -q -p $(BIN)/python atheris==3.0.0
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: native
	$(BIN)/python -m benchmarks $(ARGS)

bench-footprint: native
	$(BIN)/python -m benchmarks.footprint

bench-recovery: native
	$(BIN)/python -m benchmarks.recovery $(ARGS)

bench-scale: native
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.saturation $(ARGS)

bench-cleaner: native
	$(BIN)/python -m benchmarks.cleaner $(ARGS)

bench-groups: native
	$(BIN)/python -m benchmarks.groups $(ARGS)

bench-telemetry: native
	$(BIN)/python -m benchmarks.telemetry $(ARGS)

bench-quotas: native
	$(BIN)/python -m benchmarks.quotas $(ARGS)

bench-diskless: native
	$(BIN)/python -m benchmarks.diskless $(ARGS)

bench-pipeline: native
	$(BIN)/python -m benchmarks.pipeline $(ARGS)

bench-operations: native
	$(BIN)/python -m benchmarks.operations

bench-steadiness: native
	$(BIN)/python -m benchmarks.steadiness $(ARGS)

bench-console: native
	$(BIN)/python -m benchmarks.console $(ARGS)

bench-audit: native .venv/spark
	$(BIN)/python -m benchmarks.audit $(ARGS)

lint: .venv/spark
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint

format: .venv/installed
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

generate: .venv/installed
	$(BIN)/python -m scripts.generate_protobuf
	$(BIN)/python -m scripts.generate_codec
	$(BIN)/python -m scripts.generate_settings
	$(BIN)/python -m scripts.generate_compatibility

check-generated: generate
	@test -z "$$(git status --porcelain $(GENERATED) | tee /dev/stderr)" || { echo "Commit what make generate wrote."; exit 1; }

# Compiles the hot modules, unless their build matches the source.
native: .venv/installed
	@$(BIN)/python -c "from headrace_core import native; raise SystemExit(bool(native.why_interpreted))" \
		|| { echo "Compiling the hot modules, which takes a few minutes."; $(BIN)/python setup.py -q build_ext --inplace -j 2; }

pins: .venv/installed
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --group dev pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --extra spark pyproject.toml -c requirements.txt -o $(SPARK_PINS)

.venv/spark: .venv/installed $(SPARK_PINS)
	@echo "Installing Spark into .venv, which is half a gigabyte."
	$(BIN)/uv pip install -q -p $(BIN)/python -r $(SPARK_PINS)
	touch $@

# Compiling is left to `native`, whose output in build/ a wheel can use again. An install's would be thrown away.
.venv/installed: requirements.txt
	@echo "Installing into .venv."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --disable-pip-version-check $$(grep '^uv==' requirements.txt)
	$(BIN)/uv pip install -q -p $(BIN)/python --compile-bytecode -r requirements.txt
	CC=false $(BIN)/uv pip install -q -p $(BIN)/python --no-deps --no-build-isolation -C editable_mode=compat -e .
	touch $@
