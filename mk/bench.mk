# `sudo make bench` measures us beside the peers, and fails when a target is missed. It needs an idle machine.
#   BENCH='pingpong threads'  these sections only
#   BENCH_ROUNDS=3            multiplies the repetitions
#   BENCH_SIZE=0.1            multiplies the work; the targets are stated for 1
#   BENCH_BPF_STATS=1         also times each BPF program, which slows all BPF on the machine meanwhile
BENCH_ROUNDS ?= 1
BENCH_SIZE ?= 1

BENCH_BIN := $(BUILD)/bench/bin
BENCH_WORKLOADS := $(addprefix $(BENCH_BIN)/,stopwatch twins pingpong threads stacks switch_cost)
BENCH_LINKED := $(addprefix $(BENCH_BIN)/,count_events make_journal make_nodes writer_alone)

.PHONY: bench bench-programs

bench-programs: $(PROGRAM) $(BENCH_WORKLOADS) $(BENCH_LINKED) $(BENCH_BIN)/relax workloads

bench: bench-programs
	BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/bench/main.py --rounds $(BENCH_ROUNDS) --size $(BENCH_SIZE) \
		$(if $(filter 1,$(BENCH_BPF_STATS)),--bpf-stats) $(BENCH)

$(BENCH_WORKLOADS): $(BENCH_BIN)/%: tests/bench/%.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -o $@ $<

# mk/test.mk is read after this file, so its name for the library is not yet known here.
$(BENCH_LINKED): $(BENCH_BIN)/%: tests/bench/%.c $(BUILD)/under-test.a
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -o $@ $< $(UNDER_TEST) $(LIBS)

$(BENCH_BIN)/relax: tests/bench/relax.f90
	@mkdir -p $(@D)
	gfortran -O2 -g -fopenmp -J $(@D) -o $@ $<
