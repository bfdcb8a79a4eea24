# Programs and libraries for the tests of probes.
PROBE_SOURCES := tests/fixtures/probes
PROBED := $(BUILD)/fixtures/probes

.PHONY: probe-fixtures
probe-fixtures: $(addprefix $(PROBED)/,throwing host libplugin.so.2 framed main_exits.so)

workloads: probe-fixtures

$(PROBED)/throwing: $(PROBE_SOURCES)/throwing.cc
	@mkdir -p $(@D)
	g++ -O2 -g -o $@ $<

$(PROBED)/host: $(PROBE_SOURCES)/host.c
	@mkdir -p $(@D)
	gcc -O2 -g -D_GNU_SOURCE -o $@ $<

$(PROBED)/main_exits.so: $(PROBE_SOURCES)/main_exits.c
	@mkdir -p $(@D)
	gcc -O2 -g -D_GNU_SOURCE -shared -fPIC -pthread -o $@ $<

$(PROBED)/framed: tests/workloads/probed.c tests/workloads/workload.h
	@mkdir -p $(@D)
	gcc -O0 -g -D_GNU_SOURCE -pthread -o $@ $<

# Stripped, with its symbols in a file beside it.
$(PROBED)/libplugin.so.2: $(PROBE_SOURCES)/plugin.c $(PROBE_SOURCES)/plugin.map
	@mkdir -p $(@D)
	gcc -O2 -g -shared -fPIC -Wl,--build-id,--version-script=$(word 2,$^) -o $@ $<
	objcopy --only-keep-debug $@ $(@D)/plugin.debug
	objcopy --strip-all --add-gnu-debuglink=$(@D)/plugin.debug $@

bench-programs: $(BUILD)/bench/bin/hot_calls

$(BUILD)/bench/bin/hot_calls: tests/bench/hot_calls.c
	@mkdir -p $(@D)
	gcc -O2 -g -Wall -Wextra -o $@ $<
