# Use the active QIIME 2 environment if there is one; otherwise build .venv on Debian's packages.
# Debian's own interpreter does not count, since pip may not install into it.
ACTIVE := $(shell python -c 'import importlib.util as u, os, sys; \
	own = sys.prefix != sys.base_prefix or os.path.isdir(sys.prefix + "/conda-meta"); \
	print(sys.prefix if own and u.find_spec("qiime2") else "")' 2>/dev/null)
ENV := $(or $(ACTIVE),$(CURDIR)/.venv)
CURRENT := $(CURDIR)/.venv-current
LINT := $(CURDIR)/.venv-lint
SOURCES := $(shell find q2_bgcorrect -name '*.py')
PYTEST := -m pytest -q -n auto $(PYTEST_ARGS)

.PHONY: install demo test test-current lint bench docs check-install clean

# The stamps live in the checkout, and name the environment that they are for.
stamp = build/stamps/$(subst /,_,$(1))

%/.venv/bin/qiime:
	scripts/debian-venv.sh $*/.venv

$(CURRENT)/bin/qiime:
	scripts/current-venv.sh $(CURRENT)

define install-into
$(call stamp,$(1)).installed: setup.py $(1)/bin/qiime
	$(1)/bin/python -m pip install -q -e '.[test]'
	@mkdir -p $$(@D) && touch $$@

# q2cli caches the list of actions.
$(call stamp,$(1)).ready: $(call stamp,$(1)).installed $(SOURCES)
	$(1)/bin/qiime dev refresh-cache
	@touch $$@
endef
$(foreach env,$(sort $(ENV) $(CURRENT)),$(eval $(call install-into,$(env))))

install: $(call stamp,$(ENV)).ready

demo: install
	PATH="$(ENV)/bin:$$PATH" scripts/demo.sh demo-output

test: install
	$(ENV)/bin/python $(PYTEST)

test-current: $(call stamp,$(CURRENT)).ready
	$(CURRENT)/bin/python $(PYTEST)

bench: install
	$(ENV)/bin/python -m benchmarks $(BENCH_ARGS)

docs: install
	$(ENV)/bin/python scripts/write_reference.py docs/actions.md

check-install: install
	scripts/check-install.sh $(ENV)/bin/python

$(LINT)/bin/mypy:
	python3 -m venv $(LINT)
	$(LINT)/bin/python -m pip install -q 'ruff~=0.14.0' 'mypy~=1.18.0' numpy

lint: $(LINT)/bin/mypy
	$(LINT)/bin/ruff check .
	$(LINT)/bin/ruff format --check .
	$(LINT)/bin/mypy

clean:
	rm -rf .venv .venv-current .venv-lint build dist demo-output bench-output
