/* Pages beyond a snapshot that a thread's stack turned out to need. BPF adds them to that thread's later
 * samples. */
#pragma once

#include "symbols/unwind/snapshot.h"

struct bpf_map;
struct windows;

/* Sizes the map, which is not yet loaded. */
struct windows *windows_new(struct bpf_map *map);
void windows_free(struct windows *windows);

/* After each unwinding; `lacking` when it stopped at snapshot->lacked. Threads may share `windows`. */
void windows_learn(struct windows *windows, uint32_t tid, const struct snapshot *snapshot, bool lacking,
                   uint64_t time);

/* Drops the pages that have not been needed for a while. */
void windows_expire(struct windows *windows, uint64_t now);
