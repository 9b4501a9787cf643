PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/.ready
TOOLCHAIN := $(BIN)/python tools/toolchain.py
# These two need import-linter and Unicorn, which only .venv has.
HOST_TESTS := tests/host --ignore tests/host/test_layout.py --ignore tests/host/boards/test_thumb.py

.PHONY: demo test test-inspector test-board test-faults test-oldest test-windows lint bench clean

demo: $(VENV)
	$(TOOLCHAIN) micropython
	PATH="$(CURDIR)/.toolchain/micropython/bin:$$PATH" $(BIN)/etwire demo -o build/demo --force

test: $(VENV)
	$(TOOLCHAIN) micropython micropython-1.19 wasm flatc
	$(BIN)/pytest -n auto -rfEs $(ARGS)

test-oldest: $(VENV)
	$(TOOLCHAIN) micropython micropython-1.19 wasm flatc oldest
	PYTHONPATH="$(CURDIR)/host:$(CURDIR)/device" .toolchain/oldest/bin/python -m pytest -n auto -rfEs $(or $(ARGS),$(HOST_TESTS))

test-windows: $(VENV)
	$(TOOLCHAIN) micropython micropython-1.19 wasm flatc windows
	$(BIN)/pytest tests/windows
	PYTHONPATH=tests $(BIN)/python -m support.wine.python -m pytest -p support.wine.skipping -rfEs \
		-o faulthandler_timeout=600 -o faulthandler_exit_on_timeout=true $(or $(ARGS),$(HOST_TESTS))

test-inspector: $(VENV)
	$(TOOLCHAIN) micropython flatc inspector viewers profile-viewers
	$(BIN)/pytest tests/oracles $(ARGS)

test-board: $(VENV)
	$(if $(PORT)$(UF2),,$(error give PORT=<a board's port>, PORT=sim or UF2=<Pico firmware>))
	$(TOOLCHAIN) flatc $(if $(UF2),emulator) $(if $(filter sim,$(PORT)),micropython)
	$(BIN)/pytest tests/board -rs --port="$(PORT)" --data-port="$(DATA_PORT)" --uf2="$(UF2)" $(ARGS)

test-faults: $(VENV)
	$(TOOLCHAIN) micropython wasm
	FAULT_TRIALS=10000 $(BIN)/pytest -n auto tests/host/wire/test_faults.py $(ARGS)

bench: $(VENV)
	$(TOOLCHAIN) micropython wasm inspector adafruit $(if $(UF2),emulator)
	PYTHONPATH=tests $(BIN)/python tools/bench.py $(if $(UF2),--uf2 "$(UF2)") $(ARGS)
	$(if $(UF2)$(ARGS),,$(BIN)/python tools/bench_layers.py)
	$(if $(UF2)$(ARGS),,$(TOOLCHAIN) viewers && PYTHONPATH=tests $(BIN)/python tools/bench_page.py)
	$(if $(ARGS),,PYTHONPATH=tests $(BIN)/python tools/bench_heap.py $(if $(UF2),--uf2 "$(UF2)"))
	$(if $(ARGS),,PYTHONPATH=tests $(BIN)/python tools/bench_memory.py $(if $(UF2),--uf2 "$(UF2)"))
	$(if $(UF2),PYTHONPATH=tests $(BIN)/python tools/bench_probes.py --uf2 "$(UF2)")

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf .venv .toolchain build dist

$(VENV): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q host
	touch $@
