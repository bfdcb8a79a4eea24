# Unit tests, the workloads that the end-to-end tests record, and the targets that run them all.
PYTHON ?= /usr/bin/python3
PYTEST = BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest $(PYTEST_FLAGS)
SANITIZED_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

UNIT_SOURCES := $(wildcard tests/unit/*.c)
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/%.o)
UNIT_SUPPORT := $(filter-out $(BUILD)/tests/unit/test_%,$(UNIT_OBJECTS))
# `make unit UNIT=units` runs tests/unit/test_units.c alone.
UNIT ?= *
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_$(UNIT).c))
UNIT_CPPFLAGS := -DBUILD_DIR='"$(abspath $(BUILD))"' -DSOURCE_DIR='"$(CURDIR)"'
UNDER_TEST := $(BUILD)/under-test.a

WORKLOADS := $(patsubst tests/workloads/%.c,$(BUILD)/workloads/%,$(wildcard tests/workloads/*.c))
# Built the way distributions build their programs, whatever CFLAGS says.
WORKLOAD_FLAGS := -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -fomit-frame-pointer -pthread

.PHONY: unit unit-plain unit-sanitized workloads e2e test test-all soak

unit: unit-plain unit-sanitized

unit-plain: $(UNIT_TESTS)
	@status=0; for test in $(UNIT_TESTS); do \
		echo "$$test"; G_SLICE=always-malloc G_DEBUG=fatal-warnings $$test || status=1; \
	done; exit $$status

unit-sanitized:
	$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZED_CFLAGS)' unit-plain

workloads: $(WORKLOADS)

e2e: $(PROGRAM) workloads
	$(PYTEST) -m 'not slow'

test: unit $(PROGRAM) workloads
	$(PYTEST) -m 'not slow'

test-all: unit $(PROGRAM) workloads
	$(PYTEST)

soak: $(PROGRAM) workloads
	SOAK_S=1200 $(PYTEST) -s -k test_a_long_run_stays_flat

$(UNDER_TEST): $(filter-out $(BUILD)/user/cli/main.o,$(OBJECTS))
	rm -f $@
	$(AR) rcs $@ $^

$(UNIT_OBJECTS): $(BUILD)/%.o: %.c | $(SKELETON)
	@mkdir -p $(@D)
	$(COMPILE) $(UNIT_CPPFLAGS) -c -o $@ $<

$(UNIT_TESTS): %: %.o $(UNIT_SUPPORT) $(UNDER_TEST)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(UNIT_SUPPORT) $(UNDER_TEST) $(LIBS) -lcmocka

$(WORKLOADS): $(BUILD)/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -o $@ $<

-include $(UNIT_OBJECTS:.o=.d)
