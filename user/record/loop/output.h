/* Where journals go and how they become archives: one folder, or under --rotate one for each interval.
 * The flight recorder's dumps are such intervals, inside the folder of its last archive. */
#pragma once

#include "record/config.h"
#include "record/loop/supervisor.h"
#include "record/output/journal_file.h"

struct output {
    const struct record_config *config;
    struct supervisor *supervisor;
    struct folder root;
    bool is_part; /* of a job */

    /* Of intervals: */
    struct folder converting;
    uint64_t current; /* the number of the interval being recorded */
    char *current_name;
    uint64_t converted;    /* no interval up to this one is tried again */
    bool current_is_whole; /* a dump */
    bool changed;
    int failed_status;
};

/* `owner` may be NULL. After any failure before the recording has begun, discard it. */
bool output_open(struct output *output, const struct record_config *config, const struct account *owner,
                 struct supervisor *supervisor, GError **error);
/* The same in a folder of a job, which it takes over. */
void output_open_part(struct output *output, const struct record_config *config, struct folder *folder,
                      struct supervisor *supervisor);
void output_discard(struct output *output);
void output_close(struct output *output);

/* An empty journal for the next interval, or for the only one. */
bool output_next_journal(struct output *output, struct journal_file *journal, GError **error);
/* The same for a dump; -1 on failure. It is converted after output_end_dump(). */
int output_begin_dump(struct output *output, GError **error);
void output_end_dump(struct output *output);

/* Converts finished intervals, one at a time, and removes the oldest. Call it often; it does not wait. */
void output_tend(struct output *output);

/* Once the last journal is closed: starts converting what is left, and then waits and gives an exit status.
 */
void output_start_finishing(struct output *output);
int output_finish(struct output *output);
