PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PYTEST := $(BIN)/pytest -q

.PHONY: demo test test-browser test-packaging test-sites test-production test-clients test-crashes fuzz lint bench
.PHONY: sites-up test-outages test-plain-sites test-strict-sites

demo: $(VENV)/.installed
	@folder=$$(mktemp -d) && cp examples/counter/* "$$folder" && cd "$$folder" && export GRIDGATE_HOME="$$folder/home" && \
	run() { printf '\n$$ %s\n' "$$*"; PATH="$(BIN):$$PATH" "$$@"; } && \
	run gridgate submit counter.sub --wait && \
	run head -n 3 first.out second.out && \
	run gridgate history && \
	run gridgate translate counter.sub --to xrsl; \
	status=$$?; $(BIN)/gridgate agent stop >/dev/null; rm -rf "$$folder"; exit $$status

test: $(VENV)/.installed-dev
	$(PYTEST) -n 4

# Needs Chromium on PATH.
test-browser: $(VENV)/.installed-dev
	$(PYTEST) -m browser

# Needs a package index. It installs the last commit, not the working tree.
test-packaging: $(VENV)/.installed-dev
	$(PYTEST) -m packaging

# Needs root. The production-like sites start last, since each idle CE takes CPU.
test-sites: test-outages test-plain-sites test-strict-sites

sites-up:
	tests/sites/prepare-host
	tests/sites/sites up

# These stop a site, so no other test at a site may run beside them.
test-outages: $(VENV)/.installed-dev sites-up
	$(PYTEST) -m 'sites and disruptive'

test-plain-sites: $(VENV)/.installed-dev sites-up
	$(PYTEST) -m 'sites and not (disruptive or production or long or clients)' -n 4 --dist loadgroup

test-strict-sites: $(VENV)/.installed-dev sites-up
	tests/sites/sites up production
	$(PYTEST) -m 'production and not long' -n 4 --dist loadgroup

# Needs root. All that concerns the production-like sites, and the long forms of other tests.
test-production: $(VENV)/.installed-dev
	tests/sites/sites up
	tests/sites/sites up production
	tests/sites/sites up arc-shared-scratch
	$(PYTEST) -m 'production or long' -n 4 --dist loadgroup

# Needs root and a package index. Snakemake, Parsl and the other tools, in the built-in pool and routed to Slurm.
test-clients: $(VENV)/.installed-dev
	tests/sites/prepare-host
	tests/sites/sites up
	$(PYTEST) -m clients -n 2

# Needs root. Every kill point at every site, with lost answers, full disks and upgrades.
test-crashes: $(VENV)/.installed-dev
	tests/sites/sites up slurm ssh arc condor gridengine
	GRIDGATE_LONG_TESTS=1 $(PYTEST) -m 'not (disruptive or long)' -n 6 tests/reliability/test_kills.py \
		tests/reliability/test_dag_kills.py tests/upgrade/test_after_a_crash.py

# Five CPU minutes for each parser; `make -j2 fuzz` takes two at a time.
fuzz: $(addprefix fuzz-,submit xrsl sbatch sge pbs record dag config)

fuzz-%: $(VENV)/.installed-fuzz
	$(BIN)/python -m tests.fuzz $*

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs root, and a machine that does nothing else. It drops the jobs that tests have left at the sites.
bench: $(VENV)/.installed-dev sites-up
	for site in slurm arc condor; do tests/sites/sites ctl $$site reset || exit; done
	$(BIN)/python -m benchmarks.compare $(ONLY)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev,web]'
	touch $@

$(VENV)/.installed-fuzz: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[fuzz]'
	touch $@
