/* A JIT's /tmp/perf-PID.map, followed as it grows. */
#pragma once

#include "symbols/binary.h"

struct perf_map_file;

/* Takes over `folder`, the process's own /tmp. A map older than `wall_ns` is another process's. */
struct perf_map_file *perf_map_file_new(int folder, const struct jit_process *process, uint64_t wall_ns);
void perf_map_file_free(struct perf_map_file *map);

/* The symbols that were added since the last call. `last` when there will be no other. */
void perf_map_file_read(struct perf_map_file *map, bool last, symbol_sink sink, void *context);
