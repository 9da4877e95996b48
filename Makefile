BIN := .venv/bin

.PHONY: setup demo lint test gpu-checks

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

# Two workers with one thread each, so that the tests of the arm, which run in real time, have a core to themselves.
test: lint
	OMP_NUM_THREADS=1 LP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile

# Everything that needs a CUDA card.
gpu-checks: setup
	$(BIN)/pytest -rs tests/test_render.py tests/test_planner.py -k "gsplat or cuda"
	for preset in paper small; do \
		$(BIN)/lerobot-vista bench --device=cuda --preset=$$preset --rounds=30 && \
		$(BIN)/lerobot-vista bench --device=cuda --preset=$$preset --suites=[train] --phases=[policy] --batch_size=8 \
		|| exit 1; \
	done
