# Finds the sources and compiles them. A new file needs no entry here.

find = $(sort $(foreach entry,$(wildcard $(addsuffix /*,$(1))),$(call find,$(entry),$(2)) $(filter $(2),$(entry))))

# NAME.simd.c becomes one object for each instruction set.
object_names = $(patsubst %.c,%.o,$(filter-out %.simd.c,$(1))) \
	$(foreach set,$(SIMD_SETS),$(patsubst %.simd.c,%.$(set).o,$(filter %.simd.c,$(1))))
objects = $(foreach name,$(call object_names,$(1)),$(if $(call borrowed_by_$(VARIANT),$(name)),build,$(OUT))/obj/$(name))
objects_in = $(call objects,$(filter-out %/main.c,$(call find,$(1),%.c)))

LLHTTP_OBJECTS := $(if $(LLHTTP_SOURCE_DIR),$(patsubst %,$(OUT)/obj/llhttp/%.o,api http llhttp))
CORE_OBJECTS := $(call objects_in,base mem proto text) $(LLHTTP_OBJECTS)
ENGINE_OBJECTS := $(call objects_in,engine)
DAEMON_OBJECTS := $(call objects_in,daemon)
LIBRARY_OBJECTS := $(call objects_in,client/lib)
INFERCTL_OBJECTS := $(call objects_in,client/inferctl)
SUPPORT_OBJECTS := $(call objects_in,tests/support)

# These may end up in libinferd.so, which keeps only the functions that it calls.
$(CORE_OBJECTS) $(LIBRARY_OBJECTS): private PIC := -fPIC -fno-semantic-interposition -ffunction-sections -fdata-sections

VERSION_FLAG := -DINFERD_VERSION=\"$(VERSION)\"
$(OUT)/obj/base/version.o: private LANGUAGE += $(VERSION_FLAG)
$(OUT)/obj/base/version.o: $(VERSION_FILE)

# $(call remember,FILE,TEXT) rewrites FILE when TEXT changes, so that what depends on it is rebuilt.
remember = $(if $(subst $(strip $(file <$(1))),,$(strip $(2)))$(subst $(strip $(2)),,$(strip $(file <$(1)))),\
	$(shell mkdir -p $(dir $(1)))$(file >$(1),$(strip $(2))))

FLAGS_STAMP := $(OUT)/obj/flags
LINK_STAMP := $(OUT)/obj/members
ifneq ($(DNNL_PREFIX),)
$(call remember,$(FLAGS_STAMP),$(filter-out -Werror,$(COMPILE)))
$(call remember,$(LINK_STAMP),$(LINK) $(CORE_OBJECTS) $(ENGINE_OBJECTS) $(DAEMON_OBJECTS) $(LIBRARY_OBJECTS) \
	$(INFERCTL_OBJECTS) $(SUPPORT_OBJECTS))
endif

ifneq ($(VARIANT),plain)
BORROWED := $(filter build/obj/%,$(CORE_OBJECTS) $(ENGINE_OBJECTS) $(DAEMON_OBJECTS) $(LIBRARY_OBJECTS) \
	$(INFERCTL_OBJECTS) $(SUPPORT_OBJECTS))
.PHONY: borrowed
$(BORROWED): borrowed ; @:
borrowed:
	@flock build/deps.mk $(MAKE) --silent VARIANT=plain OUT=build CC='$(PLAIN_CC)' $(BORROWED)
endif

$(OUT)/obj/%.o: %.c $(FLAGS_STAMP)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -c $< -o $@

define simd_rule
$$(OUT)/obj/%.$(1).o: %.simd.c $$(FLAGS_STAMP)
	$$(call say,CC)
	@mkdir -p $$(@D)
	$$(Q)$$(COMPILE) $$(OPTIMIZE_SIMD) $$(INSTRUMENT_SIMD) $$(SIMD_$(1)) -c $$< -o $$@
endef
$(foreach set,$(SIMD_SETS),$(eval $(call simd_rule,$(set))))

$(OUT)/obj/llhttp/%.o: $(LLHTTP_SOURCE_DIR)/%.c $(FLAGS_STAMP)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -w -c $< -o $@

CORE_ARCHIVE := $(OUT)/obj/core.a
$(CORE_ARCHIVE): $(CORE_OBJECTS)
$(OUT)/obj/library.a: $(LIBRARY_OBJECTS)
$(OUT)/obj/programs.a: $(DAEMON_OBJECTS) $(INFERCTL_OBJECTS)
$(OUT)/obj/scheduler.a: $(call objects_in,daemon/sched) $(OUT)/obj/daemon/host/thread.o
$(OUT)/obj/support.a: $(SUPPORT_OBJECTS)

$(OUT)/obj/%.a: $(LINK_STAMP)
	@rm -f $@
	$(Q)$(AR) rcsT $@ $(filter %.o,$^)

.SECONDARY:
-include $(call find,$(OUT)/obj,%.d)
