# `make fuzz` runs each tests/fuzz/fuzz_NAME.c briefly, from a fixed seed. `make fuzz FUZZ=NAME FUZZ_RUNS=-1
# FUZZ_SECONDS=600 SANITIZED_LEVEL=-O1` in a clean tree searches in earnest. A failing input is left in build/sanitized.
#
# A fuzzer may set FUZZ_SEEDS_NAME, a command that writes first inputs into the directory $(CORPUS), and
# make it depend on something with `fuzz-run-NAME: PREREQUISITES`.
FUZZ ?= *
FUZZ_RUNS ?= 50000
FUZZ_SECONDS ?= 10

FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_$(FUZZ).c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
CORPUS = $(BUILD)/corpus/$*

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-run-%)

fuzz:
	$(MAKE) $(SANITIZED) $(FUZZ_NAMES:%=fuzz-run-%)

$(FUZZERS): $(BUILD)/fuzz_%: tests/fuzz/fuzz_%.c $(BUILD)/under-test.a
	$(COMPILE) -fsanitize=fuzzer $(LDFLAGS) -o $@ $< $(BUILD)/under-test.a $(LIBS)

$(FUZZ_NAMES:%=fuzz-run-%): fuzz-run-%: $(BUILD)/fuzz_%
	@rm -rf $(CORPUS) && mkdir -p $(CORPUS)
	@$(FUZZ_SEEDS_$*)
	@G_SLICE=always-malloc G_DEBUG=fatal-warnings $< -seed=1 -runs=$(FUZZ_RUNS) -max_total_time=$(FUZZ_SECONDS) \
		-timeout=10 -artifact_prefix=$<- $(CORPUS) 2>$<.log || { tail -n 60 $<.log; exit 1; }
	@echo "fuzz_$*: $$(tail -n 1 $<.log)"

fuzz-run-elf_symbols: name-fixtures
FUZZ_SEEDS_elf_symbols = cp $(addprefix $(NAMES)/,mini ibt lld assembly i386 arm64) $(CORPUS)
FUZZ_SEEDS_unwind = gcc -nostdlib -static -Wl,-n,-x,--eh-frame-hdr -o $(CORPUS)/frames tests/fixtures/stacks/frames.s
FUZZ_SEEDS_go_table = for version in 2 16 18 20 26; do gcc -nostdlib -static -s -Wl,-n,--no-warn-rwx-segments \
	-Wa,--defsym,VERSION=$$version -o $(CORPUS)/$$version tests/fixtures/stacks/go_table.s; done
FUZZ_SEEDS_journal = cp tests/fixtures/journals/format-1 $(CORPUS) && \
	$(PYTHON) tests/fuzz/unwrap_journal.py $(CORPUS)/format-1 >$(CORPUS)/unwrapped
# Compressed bytes are as good as random steps.
FUZZ_SEEDS_preload_ring = head -c 30000 tests/fixtures/releases/format-1/program.tar.xz | split -b 150 - $(CORPUS)/
FUZZ_SEEDS_perf_map = printf '7f00 1a JS:~run a.js:3\n0x7f10 0x20 void Main.run()\r\n80' >$(CORPUS)/map
FUZZ_SEEDS_kernel_symbols = printf '%b\n' '10 T _stext' '10 t a' '20 t __pfx_b' '30 W b' '40 t __cfi_c' '50 T c' \
	'90 t d\t[xfs]' '80 t e\t[xfs]' 'a0 t f\t[bpf]' >$(CORPUS)/kallsyms
FUZZ_SEEDS_demangle = for name in _Z3maxIiET_S0_S0_.part.0 _Znwm@plt _ZN4core3fmt5write17h0123456789abcdefE \
	_RNvNtCs1234_7mycrate3foo3bar __heat_MOD_step._omp_fn.1 heat_mp_steps_ __GI_f.cold os.init.abi0; \
	do printf %s $$name >$(CORPUS)/$$name; done

-include $(FUZZERS:=.d)
