# Tests and other checks. docs/contributing/development.md describes each.

in_variant = $(patsubst build/%,build/$(1)/%,$(2))
containing = $(foreach path,$(2),$(if $(findstring $(1),$(path)),$(path)))

ASAN_TESTS := $(call in_variant,asan,$(C_TESTS))
TSAN_TESTS := $(call in_variant,tsan,$(call containing,sched,$(C_TESTS)))
LEAK_TESTS := $(call containing,leak,$(C_TESTS))
FUZZ_PROGRAMS := $(call in_variant,fuzz,$(call containing,fuzz_$(ONLY),$(FUZZERS)))
# A CPU with AVX2 alone runs the AVX-512 kernels on a model of their instructions.
WIDE := $(if $(filter avx2,$(CPU_SET)),build/wide)
WIDE_TESTS := $(if $(WIDE),$(call in_variant,wide,$(call containing,tests/engine/,$(C_TESTS))))
VARIANT_TESTS := $(ASAN_TESTS) $(TSAN_TESTS) $(WIDE_TESTS)
RUN_TESTS := $(PYTHON) scripts/run_tests.py

.PHONY: test test-variants test-sanitized test-valgrind test-models test-deploy fuzz soak coverage lint lint-settings

test: deps-test all ## Run the C and Python tests that need no model download
	@$(MAKE) c-tests installed-parts
	@$(RUN_TESTS) --programs $(C_TESTS) --pytest build

test-variants: deps-test all ## Run tests again under sanitizers, and on the other instruction sets and back ends
	@$(MAKE) c-tests
	@$(MAKE) $(VARIANT_TESTS) $(FUZZ_PROGRAMS) $(WIDE:%=%/inferd) $(WIDE:%=%/inferctl)
	@$(RUN_TESTS) --programs $(VARIANT_TESTS) --fuzzers $(FUZZ_PROGRAMS) --pytest-variants $(WIDE:%=--pytest-kernels %)

test-sanitized: deps-test ## Run the Python tests against a daemon under ASan and UBSan
	@$(MAKE) VARIANT=asan all test-drivers
	@$(RUN_TESTS) --pytest build/asan

test-valgrind: all deps-test deps-valgrind ## Run the leak tests under Valgrind
	@$(MAKE) $(LEAK_TESTS)
	@$(RUN_TESTS) --valgrind $(LEAK_TESTS)

# Status 5 means that ONLY selects none of these tests.
test_models = $(1) -m pytest $(2) -q --tb=short --timeout=1800 $(if $(ONLY),-k '$(ONLY)' || [ $$? = 5 ])

# The exporters hold `tokenizers` back, and its classes of characters change from release to release.
test-models: all test-drivers deps-test deps-models deps-applications ## Compare pretrained models with ONNX Runtime (ONLY='resnet or bert' selects)
	@$(call test_models,$(PYTHON),tests/models/test_tokenizers.py)
	@$(call test_models,$(INFERD_CACHE)/venv-models/bin/python,tests/models --ignore=tests/models/test_tokenizers.py)

test-deploy: all deps-test deps-kubernetes deps-prometheus ## Check the manifests against a kube-apiserver, and the dashboard against Prometheus
	@$(PYTHON) -m pytest tests/deploy/live -q --tb=short -rs

FUZZ_SECONDS ?= 300
fuzz: deps-test ## Fuzz each parser for FUZZ_SECONDS (ONLY=onnx selects)
	@$(MAKE) $(FUZZ_PROGRAMS)
	@$(RUN_TESTS) --fuzzers $(FUZZ_PROGRAMS) --fuzz-seconds $(FUZZ_SECONDS) --explore

SOAK_SECONDS ?= 600
soak: all deps-test ## Run mixed load, then load under pressure, each for SOAK_SECONDS
	@PYTHONPATH=client/python:tests $(PYTHON) tests/soak/soak.py --seconds $(SOAK_SECONDS) $(ONLY:%=--only %)

coverage: deps-test ## Print the line coverage of the C and Python tests over the C sources
	@$(MAKE) VARIANT=coverage all c-tests
	@find build/coverage -name '*.gcda' -delete
	@status=0; $(RUN_TESTS) --programs $(call in_variant,coverage,$(C_TESTS)) --pytest build/coverage || status=$$?; \
	$(PYTHON) scripts/line_coverage.py build/coverage && exit $$status

lint: ## Check format, include direction, types and common faults
	+@scripts/lint.sh

lint-settings: deps-lint deps-test
	@echo '$(VENV)'
	@echo $(LANGUAGE) $(VERSION_FLAG) -fopenmp $(SIMD_portable) $(filter-out -Werror,$(WARNINGS))
