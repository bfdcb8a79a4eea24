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

# Seeds for the fuzzers, without the padding that their mutations would be lost in.
PLANNER_SEEDS := $(addprefix $(PROBED)/seeds/,gnu llvm markers plugin throwing)
SEED_FLAGS := -O2 -D_GNU_SOURCE -Wl,-z,noseparate-code,-z,norelro,--build-id
SEED_gnu := gcc -shared -fPIC $(PROBE_SOURCES)/miniature.c -Wl,-rpath,'$$ORIGIN/lib::/opt'
SEED_llvm := gcc -shared -fPIC $(PROBE_SOURCES)/miniature.c -DMPICH -Wl,--disable-new-dtags,-rpath,'$${ORIGIN}'
SEED_markers := gcc tests/workloads/markers.c
SEED_plugin := gcc -shared -fPIC $(PROBE_SOURCES)/plugin.c -Wl,--version-script=$(PROBE_SOURCES)/plugin.map
SEED_throwing := g++ $(PROBE_SOURCES)/throwing.cc

$(PLANNER_SEEDS): $(wildcard $(PROBE_SOURCES)/*) tests/workloads/markers.c
	@mkdir -p $(@D)
	$(SEED_$(@F)) $(SEED_FLAGS) -o $@

probe-fixtures: $(PLANNER_SEEDS)
$(BUILD)/tests/unit/test_plan_check: | $(PLANNER_SEEDS)

$(BUILD)/fuzz_planner: LIBS += -Wl,--wrap=sandbox_run
fuzz-run-planner: $(PLANNER_SEEDS)
FUZZ_SEEDS_planner = cp $(PLANNER_SEEDS) $(CORPUS)
fuzz-run-plan_check: $(PLANNER_SEEDS) $(BUILD)/fuzz_planner
FUZZ_SEEDS_plan_check = PLANNER_ANSWERS=$(CORPUS) G_SLICE=always-malloc $(BUILD)/fuzz_planner $(PLANNER_SEEDS) \
	2>$<.log || { cat $<.log; exit 1; }
