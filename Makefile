# inferd's build. `make help` lists the targets; docs/contributing/development.md explains them.

# The version is written in the Python client, which pip also builds without the rest of the tree.
VERSION_FILE := client/python/inferd/__init__.py
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"$$/\1/p' $(VERSION_FILE))
SOVERSION := 0

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

include mk/deps.mk
include mk/flags.mk
include mk/sources.mk
include mk/products.mk
include mk/tests.mk
include mk/install.mk
include mk/wheels.mk
include mk/checks.mk
include mk/aarch64.mk
include mk/demo.mk

.PHONY: clean help FORCE
clean: ## Remove build/ (the cache of dependencies and models stays)
	rm -rf build

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.* ## /\1\t/p' Makefile mk/*.mk | expand -t 16
