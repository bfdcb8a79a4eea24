/* Adds up what threads have used, into a series for each process. Call it in time order. */
#pragma once

#include "record/polling/series_log.h"
#include "usage_records.h"

struct process_totals;

/* `has_io_delay`: whether the kernel accounts for it. Otherwise that member is left out. */
struct process_totals *process_totals_new(struct series_log *log, bool has_io_delay);
void process_totals_free(struct process_totals *totals);

/*
 * Takes a reading of every thread in scope, and writes the processes that have changed; with `everyone`, all.
 * The first poll is where the counting starts.
 */
void process_totals_poll(struct process_totals *totals, uint64_t time, const struct usage_record *records,
                         size_t count, bool everyone);

/* A thread is exiting, or has ended. */
void process_totals_note_exit(struct process_totals *totals, const struct usage_record *record);
