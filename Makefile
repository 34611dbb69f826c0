# Needs only make and Python. Each target sets up what it uses, under .venv*/.
# To use another Python beside the usual one: make test PYTHON=python3.15 VENV=.venv-3.15
PINNED := $(shell cat .python-version)
NEW_ENOUGH := import sys; sys.exit(sys.version_info < tuple(map(int, "$(PINNED)".split("."))))
PYTHON ?= $(shell for each in python$(PINNED) python3 python python3.15 python3.16; do \
	$$each -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$each && break; done)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: train demo test test-firewall lint test-clients test-model bench soak fuzz constraints clean

demo: $(VENV)/.core
	$(BIN)/serpgate demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 3 -q

lint: $(VENV)/.dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-clients: $(VENV)/.dev .venv-clients/.ready
	$(BIN)/pytest -n 2 -q tests/clients

# Needs Linux and iproute2, and not root: the namespaces are its own.
test-firewall: $(VENV)/.dev .venv-clients/.ready
	unshare --map-root-user --net --mount $(BIN)/python -m tests.stress.firewall

# Needs llama.cpp's llama-server, and a small model: make test-model GGUF=model.gguf
MODEL_PORT ?= 8099
test-model: $(VENV)/.dev
	llama-server -m "$(GGUF)" --host 127.0.0.1 --port $(MODEL_PORT) -c 4096 -np 1 --temp 0 --log-disable & \
	trap "kill $$!" EXIT; url=http://127.0.0.1:$(MODEL_PORT); \
	curl -sf --retry 60 --retry-delay 1 --retry-all-errors $$url/health && \
	MODEL_URL=$$url/v1 $(BIN)/pytest -q tests/clients/test_real_model.py

# Needs Linux, redis-server and PostgreSQL's server. ARGS="--requests 20000" is the short form.
soak: $(VENV)/.dev
	$(BIN)/python -m tests.stress.soak $(ARGS)

# Rewrites the reader's weights. PAGES is a file of pages with their right text.
train: $(VENV)/.dev
	$(BIN)/uv run -q --no-project --python $(BIN)/python --with lightgbm --with "scikit-learn>=1.10" \
		python -m benchmarks.train $(PAGES)

FUZZ_SECONDS ?= 60
fuzz: $(VENV)/.dev
	$(BIN)/python -m pip install -q "atheris>=3,<4"
	for target in hosts lists tables retry_after requests replies addresses mirrors vendors citations; do \
		$(BIN)/python -m tests.stress.fuzz $$target -max_total_time=$(FUZZ_SECONDS) \
			-timeout=5 -verbosity=0 -print_final_stats=1 || exit 1; \
	done

# Also needs Linux, two cores, wrk, nginx and redis-server. ARGS="peers cache" picks cases.
bench: .venv-bench/.ready .venv-litellm/.ready
	.venv-bench/bin/python -m compileall -q gateway
	.venv-bench/bin/python -m benchmarks $(ARGS)

# A user's install: the development tools change what starts up. The last release needs the rest.
.venv-bench/.ready: $(VENV)/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-bench
	$(BIN)/uv pip install -q --compile-bytecode --python .venv-bench -c constraints.txt \
		-e ".[mcp,postgres,redis,tls]" granian uvicorn httptools pytest trafilatura zstandard
	@touch $@

.venv-litellm/.ready: benchmarks/requirements.txt | $(VENV)/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-litellm
	$(BIN)/uv pip install -q --compile-bytecode --python .venv-litellm -r $<
	@touch $@

.venv-clients/.ready: $(wildcard tests/clients/*.txt) tests/clients/package.json | $(VENV)/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-clients
	$(BIN)/uv pip install -q --python .venv-clients -r tests/clients/requirements.txt
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-vendors
	$(BIN)/uv pip install -q --python .venv-vendors -r tests/clients/vendors.txt
	npm install --silent --no-package-lock --no-audit --no-fund --prefix tests/clients
	@touch $@

$(VENV)/.core: pyproject.toml constraints.txt .python-version
	@"$(PYTHON)" -c '$(NEW_ENOUGH)' 2>/dev/null || { \
		echo "Python $(PINNED) or newer is missing. Install it, or name it: make PYTHON=/path/to/python"; \
		exit 1; } >&2
	$(PYTHON) -m venv --clear $(VENV)
	@$(BIN)/python -m pip install -q -c constraints.txt -e . || { \
		echo "The install failed. Beyond Python $(PINNED), orjson and ada-url are built from source:"; \
		echo "install Rust (cargo) and a C++ compiler, or install Python $(PINNED)."; \
		exit 1; } >&2
	@touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	@touch $@

constraints: $(VENV)/.dev
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal --python-version $(PINNED) --upgrade \
		--no-header --no-annotate -o constraints.txt

clean:
	rm -rf .venv .venv-* dist tests/clients/node_modules
