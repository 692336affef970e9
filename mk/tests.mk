# Test programs, fuzzers and benchmarks written in C: one program for each file.

TEST_FILES := $(call find,tests,%.c)
named = $(foreach path,$(2),$(if $(filter $(1),$(notdir $(path))),$(path)))
C_TESTS := $(patsubst %.c,$(OUT)/%,$(call named,test_%,$(TEST_FILES)))
FUZZERS := $(patsubst %.c,$(OUT)/%,$(call named,fuzz_%,$(TEST_FILES)))
# Programs through which Python tests call a library.
TEST_DRIVERS := $(patsubst %.c,$(OUT)/%,$(filter tests/text/%,$(TEST_FILES)))

LOWER_PARTS := $(OUT)/obj/support.a $(OUT)/obj/library.a $(CORE_ARCHIVE)
ENGINE_PARTS := $(ENGINE_OBJECTS) $(LOWER_PARTS)
ALL_PARTS := $(OUT)/obj/programs.a $(ENGINE_PARTS)

# A file adds flags to its own link with a line such as /* LDFLAGS: -Wl,--wrap=malloc */
own_flags = $$(sed -n 's|^/\* LDFLAGS: \(.*\) \*/$$|\1|p' $(patsubst $(OUT)/%,%.c,$@))
link_test = $(call link_program,$(own_flags) -lcmocka)

$(OUT)/tests/base/%: $(OUT)/obj/tests/base/%.o $(LOWER_PARTS)
	$(link_test)
$(OUT)/tests/proto/%: $(OUT)/obj/tests/proto/%.o $(LOWER_PARTS)
	$(link_test)
$(OUT)/tests/text/%: $(OUT)/obj/tests/text/%.o $(CORE_ARCHIVE)
	$(link_test)
$(OUT)/tests/engine/%: $(OUT)/obj/tests/engine/%.o $(ENGINE_PARTS)
	$(link_test)
# Without the engine, which ThreadSanitizer's build then need not compile.
$(OUT)/tests/daemon/sched/%: $(OUT)/obj/tests/daemon/sched/%.o $(OUT)/obj/scheduler.a $(LOWER_PARTS)
	$(link_test)
$(OUT)/tests/fuzz/%: $(OUT)/obj/tests/fuzz/%.o $(ALL_PARTS)
	$(call link_program,$(own_flags) -lcmocka -fsanitize=fuzzer)
$(OUT)/tests/%: $(OUT)/obj/tests/%.o $(ALL_PARTS)
	$(link_test)
$(OUT)/bench/%: $(OUT)/obj/bench/%.o $(ENGINE_PARTS)
	$(call link_program,$(own_flags))

.PHONY: c-tests test-drivers fuzzers
c-tests: $(C_TESTS) test-drivers
test-drivers: $(TEST_DRIVERS)
fuzzers: $(FUZZERS)
