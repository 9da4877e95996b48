BIN := .venv/bin

.PHONY: setup demo lint test

setup: .venv/installed

.venv/installed: pyproject.toml scripts/setup.sh
	sh scripts/setup.sh
	touch $@

demo: setup
	$(BIN)/lerobot-vista demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest
