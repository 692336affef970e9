# Tests and other checks.

.PHONY: lint lint-settings
lint: ## Check format, include direction, types and common faults
	@scripts/lint.sh

lint-settings: deps-lint deps-test
	@echo '$(VENV)'
	@echo $(LANGUAGE) -fopenmp $(SIMD_portable) $(WARNINGS) | sed 's/ -Werror//'
