/* Every binary that a process in scope has mapped, within a budget of descriptors and memory. */
#pragma once

#include "base/proc.h"
#include "symbols/binary.h"

struct binary_observer {
    /* First sample in this generation, on any thread. Takes over `file`, which is -1 when it is lost. */
    void (*sampled)(void *context, const struct binary *binary, int file);
    void (*forgotten)(void *context, const struct binary *binary);
    void *context;
};

struct binaries;

struct binaries *binaries_new(const struct binary_observer *observer, unsigned descriptor_budget);
void binaries_free(struct binaries *binaries);

/* Each of these returns a reference. A file is opened at once, as it may soon be
 * gone. */
struct binary *binaries_get_mapped(struct binaries *binaries, const struct mapping_report *report,
                                   const struct binary_origin *origin, uint64_t time);
struct binary *binaries_get_found(struct binaries *binaries, const struct mapping_report *report,
                                  const struct binary_origin *origin);
struct binary *binaries_new_jit(struct binaries *binaries, const struct binary_origin *origin,
                                const struct jit_process *process, uint64_t since);

struct binary *binary_retain(struct binary *binary);
void binaries_release(struct binaries *binaries, struct binary *binary);

/* Closes files that have not been needed. An open file keeps its file system from being unmounted. */
void binaries_tidy(struct binaries *binaries, uint64_t now);

/* Counts every open file as just opened. For the start of a recording, which may come long after. */
void binaries_renew_holds(struct binaries *binaries);

/* Binaries that are sampled from now on are reported again, for a new journal. */
void binaries_next_generation(struct binaries *binaries);
uint32_t binaries_generation(const struct binaries *binaries);

/* Requests its rules and reports it. Only this and binaries_generation() may run on several threads. */
void binaries_prepare(struct binaries *binaries, struct binary *binary, const struct binary_origin *origin);
