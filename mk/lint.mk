# `make -j lint` checks only what changed since it last passed; `make format` rewrites the layout and the generated pages.
RUFF ?= ruff
STAMPS := $(BUILD)/lint

C_FILES := $(shell find user -name "*.[ch]") $(wildcard bpf/*.[ch] vmlinux/*.h tests/*/*.[ch] examples/*.c)
# Fixtures are inputs whose odd code is their purpose.
TIDY_FILES := $(filter-out tests/fixtures/%,$(call native,$(filter %.c,$(C_FILES))))
SHELL_FILES := $(shell grep -rlsIE --exclude='*.py' '^(.!.*[/ ](ba)?sh$$|. shellcheck shell=)' scripts packaging deploy .ci tests)
TYPED_PYTHON := $(shell find . -name '*.py' -not \( -path './tests/*' -o -path './.*' -o -path './build/*' \))

# With its default of 225,000 steps a function, the analyzer alone would take most of CI's time.
ANALYZER_BUDGET ?= -Xclang -analyzer-config -Xclang max-nodes=10000
TIDY_FLAGS = -std=c11 $(WARNINGS) $(OWN_CPPFLAGS) $(UNIT_CPPFLAGS)
$(STAMPS)/bpf/%.tidy: TIDY_FLAGS = $(BPF_FLAGS)
$(STAMPS)/user/preload/%.tidy: TIDY_FLAGS += -fPIC -fvisibility=hidden
$(STAMPS)/tests/bench/pmpi_wrapper.c.tidy: TIDY_FLAGS += $(patsubst -I%,-isystem %,$(shell pkg-config --cflags ompi))
# A tracepoint dictates the parameters of its program.
$(STAMPS)/bpf/%.tidy: TIDY_OPTIONS = --checks=-misc-unused-parameters

.PHONY: lint lint-layers lint-c lint-shell lint-python format

lint: lint-layers lint-c lint-shell lint-python

lint-layers:
	scripts/check_layers.py user

lint-c: $(C_FILES:%=$(STAMPS)/%.format) $(TIDY_FILES:%=$(STAMPS)/%.tidy)

lint-shell:
	$(if $(SHELL_FILES),shellcheck --external-sources $(SHELL_FILES))

lint-python:
	$(RUFF) check .
	$(RUFF) format --check .
	$(if $(TYPED_PYTHON),mypy --strict $(TYPED_PYTHON))

format: $(PROGRAM)
	$(PROGRAM) --generate-markdown >docs/options.md
	$(PROGRAM) --generate-mpi-functions >docs/mpi-functions.md
	clang-format -i $(C_FILES)
	$(RUFF) format .

$(STAMPS)/%.format: % .clang-format
	@mkdir -p $(@D)
	@clang-format --dry-run -Werror $<
	@touch $@

$(STAMPS)/%.tidy: % $(wildcard .clang-tidy */.clang-tidy) | $(SKELETON)
	@mkdir -p $(@D)
	@clang-tidy --quiet $(TIDY_OPTIONS) $< -- $(TIDY_FLAGS) -fno-caret-diagnostics $(ANALYZER_BUDGET) \
		-Wp,-MMD,$@.d -Wp,-MP -Wp,-MT,$@
	@touch $@

-include $(TIDY_FILES:%=$(STAMPS)/%.tidy.d)
