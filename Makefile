# inferd's build. `make help` lists the targets; docs/development.md explains them.

VERSION := 0.1.0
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
include mk/checks.mk
include mk/demo.mk

.PHONY: clean help FORCE
clean: ## Remove build/ (the cache of dependencies and models stays)
	rm -rf build

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.* ## /\1\t/p' Makefile mk/*.mk | expand -t 16
