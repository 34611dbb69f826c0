# Needs only Python 3.11+ and make. Each target sets up what it uses, under .venv*/.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-compiled test-firewall lint test-clients test-model bench soak fuzz constraints clean

demo: .venv/.core
	$(BIN)/serpgate demo

test: .venv/.dev
	$(BIN)/pytest -n 3 -q

# Needs a C compiler.
test-compiled: build/compiled
	PYTHONPATH=$(CURDIR)/$< PYTHONSAFEPATH=1 SERPGATE_TEST_COMPILED=1 \
		$(BIN)/pytest -n 3 -q -o pythonpath="$< ." --import-mode=append

build/compiled: $(shell find gateway -type f -not -name '*.pyc') hatch_build.py .venv/.dev
	rm -rf build
	HATCH_BUILD_HOOKS_ENABLE=1 $(BIN)/uv build -q --wheel --python $(BIN)/python \
		--build-constraints constraints.txt -o build
	$(BIN)/python -m zipfile -e build/*.whl $@

lint: .venv/.dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-clients: .venv/.dev .venv-clients/.ready
	$(BIN)/pytest -n 2 -q tests/clients

# Needs Linux and iproute2, and not root: the namespaces are its own.
test-firewall: .venv/.dev .venv-clients/.ready
	unshare --map-root-user --net --mount $(BIN)/python -m tests.stress.firewall

# Needs llama.cpp's llama-server, and a small model: make test-model GGUF=model.gguf
MODEL_PORT ?= 8099
test-model: .venv/.dev
	llama-server -m "$(GGUF)" --host 127.0.0.1 --port $(MODEL_PORT) -c 4096 -np 1 --temp 0 --log-disable & \
	trap "kill $$!" EXIT; url=http://127.0.0.1:$(MODEL_PORT); \
	curl -sf --retry 60 --retry-delay 1 --retry-all-errors $$url/health && \
	MODEL_URL=$$url/v1 $(BIN)/pytest -q tests/clients/test_real_model.py

# Needs Linux, redis-server and PostgreSQL's server. ARGS="--requests 20000" is the short form.
soak: .venv/.dev
	$(BIN)/python -m tests.stress.soak $(ARGS)

FUZZ_SECONDS ?= 60
fuzz: .venv/.dev
	$(BIN)/python -m pip install -q "atheris>=3,<4"
	for target in hosts lists tables retry_after requests replies addresses mirrors vendors citations; do \
		$(BIN)/python -m tests.stress.fuzz $$target -max_total_time=$(FUZZ_SECONDS) \
			-timeout=5 -verbosity=0 -print_final_stats=1 || exit 1; \
	done

# Also needs Linux, two cores, wrk, nginx and redis-server. ARGS="peers cache" picks cases.
bench: .venv-bench/.ready .venv-litellm/.ready build/compiled
	.venv-bench/bin/python -m compileall -q gateway build/compiled
	.venv-bench/bin/python -m benchmarks $(ARGS)

# A user's install: the development tools change what starts up.
.venv-bench/.ready: .venv/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-bench
	$(BIN)/uv pip install -q --compile-bytecode --python .venv-bench -c constraints.txt \
		-e ".[mcp,postgres,redis,tls]" granian uvicorn httptools
	@touch $@

.venv-litellm/.ready: benchmarks/requirements.txt | .venv/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-litellm
	$(BIN)/uv pip install -q --compile-bytecode --python .venv-litellm -r $<
	@touch $@

.venv-clients/.ready: $(wildcard tests/clients/*.txt) tests/clients/package.json | .venv/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-clients
	$(BIN)/uv pip install -q --python .venv-clients -r tests/clients/requirements.txt
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-vendors
	$(BIN)/uv pip install -q --python .venv-vendors -r tests/clients/vendors.txt
	npm install --silent --no-package-lock --no-audit --no-fund --prefix tests/clients
	@touch $@

.venv/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	@touch $@

.venv/.dev: .venv/.core
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	@touch $@

constraints: .venv/.dev
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt

clean:
	rm -rf .venv .venv-* build dist tests/clients/node_modules
