# Compiler and linker flags for the chosen VARIANT: plain, asan, tsan, fuzz, coverage, wide or manylinux.

VARIANTS := asan tsan fuzz coverage wide manylinux
VARIANT ?= plain
OUT ?= $(if $(filter plain,$(VARIANT)),build,build/$(VARIANT))

ifeq ($(origin CC),default)
CC := gcc
endif
PLAIN_CC := $(CC)
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))

OPTIMIZE := -O2
OPTIMIZE_SIMD := -O3
# For `omp simd`. Parallel regions are calls: see base/parallel.h.
OPENMP := -fopenmp
HARDENING := -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
UNDEFINED := -fno-sanitize-recover=all -fno-omit-frame-pointer

ifeq ($(VARIANT),asan)
INSTRUMENT := -fsanitize=address,undefined $(UNDEFINED)
else ifeq ($(VARIANT),tsan)
INSTRUMENT := -fsanitize=thread
else ifeq ($(VARIANT),coverage)
INSTRUMENT := --coverage -fprofile-update=atomic
else ifeq ($(VARIANT),fuzz)
override CC := clang
INSTRUMENT := -fsanitize=fuzzer-no-link,address,undefined $(UNDEFINED)
# A kernel's branches guide the search nowhere, and tracing them slows both the build and each run.
INSTRUMENT_SIMD := -fno-sanitize=fuzzer-no-link,undefined
else ifeq ($(VARIANT),wide)
INSTRUMENT := -DAVX512_MODEL
else ifeq ($(VARIANT),manylinux)
# The wheel's programs, against conda-forge's old glibc and its libraries. See mk/wheels.mk.
override CC := $(ARCH)-conda-linux-gnu-gcc
export PATH := $(PATH):$(WHEEL_TOOLS)/bin
MORE_HEADERS := -isystem $(WHEEL_TOOLS)/include -idirafter /usr/include
MORE_LIBRARIES := -L$(WHEEL_TOOLS)/lib -L$(OUT)/lib -Wl,-rpath-link,$(WHEEL_TOOLS)/lib
LINKER :=
else ifneq ($(VARIANT),plain)
$(error VARIANT is "$(VARIANT)"; expected plain or one of: $(VARIANTS))
endif

ifneq ($(filter-out plain manylinux,$(VARIANT)),)
OPTIMIZE := -O1
OPTIMIZE_SIMD := -O1
HARDENING :=
endif

WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Wno-psabi
# Older Clangs call a variable unused that exists only for its clean-up. GCC and clang-tidy judge the code.
WARNINGS += $(if $(findstring clang,$(PLAIN_CC)),-Wno-unused-variable -Wno-missing-braces -Wno-pass-failed)
WARNINGS += $(if $(filter fuzz,$(VARIANT)),-w,$(if $(or $(WERROR),$(CI)),-Werror))

LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I. -Iclient/include \
	-isystem $(DNNL_PREFIX)/include $(if $(LLHTTP_SOURCE_DIR),-isystem /usr/share/include/llhttp)
CODEGEN := -g1 -pipe -pthread -fno-math-errno -fno-trapping-math -ffp-contract=fast -fwrapv
COMPILE = $(CC) $(LANGUAGE) $(CODEGEN) $(OPENMP) $(OPTIMIZE) $(HARDENING) $(INSTRUMENT) $(WARNINGS) \
	$(PIC) $(MORE_HEADERS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
PIC := -fPIE

SIMD_SETS := portable $(if $(filter x86_64,$(ARCH)),avx2 avx512)
SIMD_portable := -DSIMD_PORTABLE
SIMD_avx2 := -DSIMD_AVX2 -mavx2 -mfma -mf16c
SIMD_avx512 := -DSIMD_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mprefer-vector-width=512
ifeq ($(VARIANT),wide)
SIMD_avx512 := -DSIMD_AVX512 -mavx2 -mfma -mf16c -include tests/support/avx512_model.h
endif

# What a variant would gain nothing by compiling again, it takes from the plain build.
cpu_has = $(shell grep -qw $(1) /proc/cpuinfo && echo yes)
CPU_SET := $(if $(call cpu_has,avx512f),avx512,$(if $(call cpu_has,avx2),avx2,portable))
OTHER_SETS := $(foreach set,$(filter-out $(CPU_SET),$(SIMD_SETS)),%.$(set).o)
borrowed_by_asan = $(filter $(OTHER_SETS),$(1))
borrowed_by_fuzz = $(filter $(OTHER_SETS) client/inferctl/%,$(1))
borrowed_by_tsan = $(filter client/inferctl/% engine/kernels/% engine/onnx/% engine/ops/% engine/passes/%,$(1))
# Kernels use nothing of glibc's that has changed. So the wheel has the very ones that were tested and timed.
borrowed_by_manylinux = $(filter $(foreach set,$(SIMD_SETS),%.$(set).o),$(1))
borrowed_by_wide = $(filter-out %.avx512.o engine/core/cpu.o,$(1))

LINKER ?= $(if $(shell command -v ld.lld),-fuse-ld=lld)
LINK = $(CC) $(LINKER) -pthread $(INSTRUMENT) -Wl,-z,relro,-z,now,--as-needed,--build-id $(MORE_LIBRARIES) $(LDFLAGS)

# DT_RPATH, unlike DT_RUNPATH, also serves the libraries' own dependencies and outranks
# LD_LIBRARY_PATH. So oneDNN and our code always get the same libgomp.
DNNL_LIB = $(DNNL_PREFIX)/lib
RPATH = -Wl,--disable-new-dtags,-rpath,$(DNNL_LIB)
LIBS = $(DNNL_LIB)/libdnnl.so -Wl,-rpath-link,$(DNNL_LIB) -l:libgomp.so.1 \
	-luv -lcjson -lutf8proc -lonig -lxxhash -lnettle -lnghttp2 -lz -lsystemd $(if $(LLHTTP_SOURCE_DIR),,-lllhttp) -lm -ldl -lrt

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-4s %s\n' $(1) $@)
