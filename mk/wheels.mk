# The two wheels: inferd, the Python client, and inferd_server, the programs with their libraries.

.PHONY: wheel client-wheel server-wheel
wheel: client-wheel server-wheel ## Build the wheels of the Python client and of the server in build/
	@ls build/*-$(VERSION)-*.whl

# Each target removes the wheels of other versions, which the documented `build/inferd-*.whl` would match too.
client-wheel: deps-test
	@rm -rf build/wheel build/inferd-*.whl && mkdir -p build && cp -r client/python build/wheel
	@$(VENV)/bin/pip wheel --quiet --no-deps --wheel-dir build ./build/wheel

# The system adds cJSON, llhttp and libsystemd's header to conda-forge's packages. Those libraries get links in
# a folder of their own, where the linker cannot come across the system's libc.
WHEEL_OUT := build/manylinux
WHEEL_PROGRAMS := $(WHEEL_OUT)/install/inferd $(WHEEL_OUT)/install/inferctl
SYSTEM_LIBDIR = /usr/lib/$(shell $(CC) -print-multiarch)

server-wheel: deps-wheel all
	@rm -f build/inferd_server-*.whl && mkdir -p $(WHEEL_OUT)/lib
	@ln -sf -t $(WHEEL_OUT)/lib $(wildcard $(SYSTEM_LIBDIR)/libcjson.so* $(SYSTEM_LIBDIR)/libllhttp.so*)
	@ln -sf $(WHEEL_TOOLS)/lib/libsystemd.so.0 $(WHEEL_OUT)/lib/libsystemd.so
	@$(MAKE) VARIANT=manylinux $(WHEEL_PROGRAMS)
	@$(WHEEL_TOOLS)/bin/python packaging/wheel/build.py --version $(VERSION) --programs $(WHEEL_PROGRAMS) \
		--libraries $(DNNL_PREFIX)/lib $(WHEEL_TOOLS)/lib $(WHEEL_OUT)/lib \
		--compiled-in $(LLHTTP_SOURCE_DIR:%=%/llhttp.c) --tree $(WHEEL_OUT)/tree --destination build
