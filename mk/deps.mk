# Dependencies. They live outside the checkout, so that clones and `make clean` share them.

# `sudo make install` uses the cache that `make` filled, and so builds nothing again.
CALLERS_CACHE := $(if $(and $(SUDO_USER),$(filter install,$(MAKECMDGOALS))),$(wildcard ~$(SUDO_USER)/.cache/inferd))
export INFERD_CACHE ?= $(or $(CALLERS_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/inferd)
VENV := $(INFERD_CACHE)/venv-test
WHEEL_TOOLS := $(INFERD_CACHE)/venv-wheel
PYTHON := $(VENV)/bin/python

# The libraries that the tests compare with would otherwise report their use to their makers.
export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

# Sets DNNL_PREFIX and LLHTTP_SOURCE_DIR. Make reads it again only when its content has changed.
ifneq ($(filter-out clean help,$(or $(MAKECMDGOALS),all)),)
include build/deps.mk
endif

build/deps.mk: $(if $(MAKELEVEL:0=)$(MAKE_RESTARTS),,FORCE)
	@mkdir -p build
	@ONEDNN_PREFIX="$(ONEDNN_PREFIX)" scripts/deps.sh build >$@.$$$$ || { rm $@.$$$$; exit 1; }; \
	if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi

deps-%: FORCE
	@scripts/deps.sh $*
