# Installation and packages. docs/operating/install.md describes the layout.

PREFIX ?= /usr/local
BINDIR := $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
DOCDIR := $(PREFIX)/share/doc/inferd
SYSTEM_ROOT := $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))
SYSCONFDIR ?= $(SYSTEM_ROOT)/etc
LOCALSTATEDIR ?= $(SYSTEM_ROOT)/var
UNITDIR ?= $(PREFIX)/lib/systemd/system
# systemd looks for a user's own units in ~/.local/share, not in ~/.local/lib.
USERUNITDIR ?= $(PREFIX)/$(if $(SYSTEM_ROOT),share,lib)/systemd/user

# The installed programs are linked again, to look for their libraries beside themselves and not in the cache.
INSTALLED_PROGRAMS := $(OUT)/install/inferd $(OUT)/install/inferctl
$(INSTALLED_PROGRAMS): private RPATH = -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/inferd'
$(OUT)/install/inferd: $(INFERD_PARTS)
	$(link_program)
$(OUT)/install/inferctl: $(INFERCTL_PARTS)
	$(link_program)

MANUALS := $(OUT)/install/inferd.8 $(OUT)/install/inferctl.1
$(OUT)/install/inferd.8: $(OUT)/inferd
$(OUT)/install/inferctl.1: $(OUT)/inferctl
$(MANUALS): $(OUT)/install/%: packaging/man/%.in packaging/man/write.sh
	@mkdir -p $(@D)
	$(Q)packaging/man/write.sh $< $(OUT)/$(basename $*) >$@

.PHONY: installed-parts
installed-parts: $(INSTALLED_PROGRAMS) $(MANUALS) $(OUT)/libinferd.so

# Outside /usr, the pkg-config file moves with its tree, and tells programs where to find the library.
PC_LIBDIR = $(shell realpath -sm --relative-to='$(PREFIX)' '$(LIBDIR)')
PC_PREFIX = $(if $(filter /usr,$(PREFIX)),/usr,$${pcfiledir}/$(shell realpath -sm --relative-to='$(LIBDIR)/pkgconfig' '$(PREFIX)'))
PC_RPATH = $(if $(filter /usr,$(PREFIX)),,-Wl$(COMMA)-rpath$(COMMA)$${libdir} )
COMMA := ,

# $(call install_text,SOURCE,DESTINATION) fills in the source's @NAMES@.
install_text = sed $(foreach name,VERSION BINDIR SYSCONFDIR LOCALSTATEDIR DOCDIR PC_PREFIX PC_LIBDIR PC_RPATH,\
	-e 's|@$(name)@|$($(name))|g') $(1) | install -Dm644 /dev/stdin '$(DESTDIR)$(2)'

.PHONY: install deb test-package test-systemd

install: installed-parts ## Install under PREFIX (default /usr/local); honours DESTDIR
	$(Q)install -Dm755 -t '$(DESTDIR)$(BINDIR)' $(INSTALLED_PROGRAMS)
	$(Q)packaging/install-runtime.sh '$(DNNL_PREFIX)' '$(DESTDIR)$(PREFIX)' $(CC)
	$(Q)install -Dm644 $(OUT)/$(LIBRARY_SONAME) '$(DESTDIR)$(LIBDIR)/libinferd.so.$(VERSION)'
	$(Q)ln -sf libinferd.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(LIBRARY_SONAME)'
	$(Q)ln -sf $(LIBRARY_SONAME) '$(DESTDIR)$(LIBDIR)/libinferd.so'
	$(Q)install -Dm644 -t '$(DESTDIR)$(PREFIX)/include' client/include/inferd.h
	$(Q)$(call install_text,packaging/inferd.pc.in,$(LIBDIR)/pkgconfig/inferd.pc)
	$(Q)install -Dm644 -t '$(DESTDIR)$(UNITDIR)' systemd/*.socket
	$(Q)$(call install_text,systemd/inferd.service.in,$(UNITDIR)/inferd.service)
	$(Q)install -Dm644 -t '$(DESTDIR)$(USERUNITDIR)' systemd/user/inferd.socket
	$(Q)$(call install_text,systemd/user/inferd.service.in,$(USERUNITDIR)/inferd.service)
	$(Q)install -Dm644 systemd/sysusers.conf '$(DESTDIR)$(PREFIX)/lib/sysusers.d/inferd.conf'
	$(Q)test -e '$(DESTDIR)$(SYSCONFDIR)/inferd/config.json' || \
		$(call install_text,systemd/config.json.in,$(SYSCONFDIR)/inferd/config.json)
	$(Q)test -d '$(DESTDIR)$(LOCALSTATEDIR)/lib/inferd/models' || install -d '$(DESTDIR)$(LOCALSTATEDIR)/lib/inferd/models'
	$(Q)$(call install_text,$(OUT)/install/inferd.8,$(PREFIX)/share/man/man8/inferd.8)
	$(Q)$(call install_text,$(OUT)/install/inferctl.1,$(PREFIX)/share/man/man1/inferctl.1)
	$(Q)install -Dm644 packaging/completions/inferctl.bash '$(DESTDIR)$(PREFIX)/share/bash-completion/completions/inferctl'
	$(Q)ln -sf inferctl '$(DESTDIR)$(PREFIX)/share/bash-completion/completions/inferd'
	$(Q)install -Dm644 packaging/completions/inferctl.zsh '$(DESTDIR)$(PREFIX)/share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_inferctl'
	$(Q)find docs -type f -printf '%P\n' | xargs -I{} install -Dm644 docs/{} '$(DESTDIR)$(DOCDIR)/{}'
	$(Q)install -Dm644 -t '$(DESTDIR)$(DOCDIR)/examples' deploy/* packaging/container/*
	@echo 'Installed inferd $(VERSION) in $(DESTDIR)$(PREFIX)'

DEB = build/inferd_$(VERSION)_$(shell dpkg --print-architecture).deb
deb: installed-parts deps-deb ## Build build/inferd_VERSION_ARCH.deb
	@rm -rf build/deb
	@$(MAKE) install DESTDIR=build/deb/debian/inferd PREFIX=/usr LIBDIR=/usr/lib/$$($(CC) -print-multiarch) \
		UNITDIR=/lib/systemd/system
	@packaging/debian/build.sh build/deb $(VERSION) $(DEB)

test-package: all deb wheel deps-package ## Check the package, the wheels, and installs from a git URL
	@$(PYTHON) -m pytest -q --tb=short --timeout=1800 tests/packaging/release

test-systemd: deb client-wheel deps-systemd ## Run the package under a real systemd (needs root)
	@tests/systemd/boot.sh $(DEB) build/inferd-$(VERSION)-*.whl
