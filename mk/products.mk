# The daemon, the command line, the client library and its examples.

LIBRARY_SONAME := libinferd.so.$(SOVERSION)
EXAMPLES := $(patsubst client/examples/%.c,$(OUT)/examples/%,$(wildcard client/examples/*.c))

.PHONY: all
all: ## Build inferd, inferctl and libinferd.so, installing missing dependencies first
all: $(OUT)/inferd $(OUT)/inferctl $(OUT)/libinferd.so $(EXAMPLES) $(OUT)/demo/classify

# $(call link_program,MORE FLAGS). Engine objects are never taken from an archive: nothing refers to an
# operator's row, which registers through a linker section.
define link_program
$(call say,LD)
@mkdir -p $(@D)
$(Q)$(LINK) -pie -o $@ $(filter %.o,$^) -Wl,--start-group $(filter %.a,$^) -Wl,--end-group $(RPATH) $(1) $(LIBS)
endef

INFERD_PARTS := $(OUT)/obj/daemon/app/main.o $(DAEMON_OBJECTS) $(ENGINE_OBJECTS) $(CORE_ARCHIVE)
INFERCTL_PARTS := $(OUT)/obj/client/inferctl/main.o $(INFERCTL_OBJECTS) $(ENGINE_OBJECTS) \
	$(OUT)/obj/library.a $(CORE_ARCHIVE)

$(OUT)/inferd: $(INFERD_PARTS)
	$(link_program)

$(OUT)/inferctl: $(INFERCTL_PARTS)
	$(link_program)

# -z defs fails the link if the library needs anything but libc. Sanitizer runtimes come with the program.
$(OUT)/$(LIBRARY_SONAME): $(LIBRARY_OBJECTS) $(CORE_ARCHIVE) mk/libinferd.map
	$(call say,LD)
	$(Q)$(LINK) -shared -o $@ -Wl,-soname,$(LIBRARY_SONAME),--version-script,mk/libinferd.map,--gc-sections \
		$(if $(INSTRUMENT),,-z defs) $(filter %.o %.a,$^)

$(OUT)/libinferd.so: $(OUT)/$(LIBRARY_SONAME)
	$(Q)ln -sf $(<F) $@

define link_client
$(call say,LD)
@mkdir -p $(@D)
$(Q)$(LINK) -pie -o $@ $< -L$(OUT) -linferd -lm -Wl,-rpath,'$$ORIGIN/..'
endef

$(OUT)/examples/%: $(OUT)/obj/client/examples/%.o $(OUT)/libinferd.so
	$(link_client)

$(OUT)/demo/%: $(OUT)/obj/demo/%.o $(OUT)/libinferd.so
	$(link_client)

# `make build/asan/inferd` is short for `make VARIANT=asan build/asan/inferd`.
# Plain goals go first, since the variants borrow from them.
ifeq ($(VARIANT),plain)
PLAIN_GOALS := $(filter-out $(VARIANTS:%=build/%/%),$(MAKECMDGOALS))
define variant_rule
$(1)_GOALS := $$(filter build/$(1)/%,$$(MAKECMDGOALS))
.PHONY: $$($(1)_GOALS) variant-$(1)
$$($(1)_GOALS): variant-$(1) ; @:
variant-$(1): $$(PLAIN_GOALS)
	@$$(MAKE) VARIANT=$(1) $$($(1)_GOALS)
endef
$(foreach variant,$(VARIANTS),$(eval $(call variant_rule,$(variant))))
endif
