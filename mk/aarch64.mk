# Builds for aarch64, and runs the engine's tests there under qemu-user.

AARCH64_ROOT := $(INFERD_CACHE)/sysroot-aarch64
AARCH64_LIB := $(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu
# Debian's cross compiler would put its own C library first. oneDNN's headers serve any architecture.
AARCH64_SETTINGS := OUT=build/aarch64/real CC='aarch64-linux-gnu-gcc --sysroot=$(AARCH64_ROOT)' LINKER= \
	CPPFLAGS='-isystem $(AARCH64_ROOT)/usr/include/aarch64-linux-gnu -isystem $(AARCH64_ROOT)/usr/include' \
	LDFLAGS='-B$(AARCH64_LIB)' DNNL_LIB=$(AARCH64_LIB) LLHTTP_SOURCE_DIR=
AARCH64_TESTS := $(call in_variant,aarch64,$(call containing,tests/engine/,$(C_TESTS)))
AARCH64_PROGRAMS := build/aarch64/inferd build/aarch64/inferctl $(AARCH64_TESTS)
AARCH64_CPU ?= neoverse-n1

.PHONY: test-aarch64
test-aarch64: deps-test deps-aarch64 $(AARCH64_PROGRAMS) ## Run the engine's tests for aarch64 under qemu-user
	@$(MAKE) --silent $(AARCH64_SETTINGS) $(AARCH64_PROGRAMS:build/aarch64/%=build/aarch64/real/%)
	@QEMU_CPU=$(AARCH64_CPU) QEMU_LD_PREFIX=$(AARCH64_ROOT) PYTEST_TIMEOUT=1200 \
		$(RUN_TESTS) --programs $(AARCH64_TESTS) --pytest-kernels build/aarch64

# The tests start these in place of the programs, so the kernel needs no binfmt_misc entry.
$(AARCH64_PROGRAMS): build/aarch64/%:
	@mkdir -p $(@D)
	@printf '#!/bin/sh\nexec qemu-aarch64 "%s" "$$@"\n' '$(CURDIR)/build/aarch64/real/$*' >$@
	@chmod +x $@
