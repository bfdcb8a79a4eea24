/* The first reading of every input: its hosts and their clocks, its ranks, and its messages. */
#pragma once

#include "tools/merge/clocks.h"
#include "tools/merge/notes.h"
#include "tools/merge/ranks.h"

#define CLUSTER_CLASS "cluster"
/* Properties of a host in a merged archive. */
#define RECORDING_PROPERTY "recording " /* and its digest, since a host may have several */
#define OFFSET_PROPERTY "clock_offset_ns"
#define DRIFT_PROPERTY "clock_drift_ppm"

#define NO_INPUT UINT32_MAX

/* Who owns the clock of the same number. A host has another after a reboot, and in each merged input. */
struct clock_owner {
    char *host;
    char *clock_name; /* NULL when no other input can share it */
    uint64_t first_tick;
    int64_t earlier_offset_ns; /* what earlier merges have corrected */
    double earlier_drift_ppm;
};

struct input_host {
    uint32_t node;
    uint32_t clock;
    int64_t start; /* the archive's, on that clock */
};

struct input {
    char *folder;
    uint64_t content; /* a digest of its definitions */
    bool is_merged;
    GArray *hosts;
    uint32_t *jobs; /* the merged job of each of its own */
    uint32_t job_count;
    int64_t length_ns;

    /* For the intervals of --rotate: */
    uint64_t recorder; /* a digest of its host and command line; 0 when it cannot be an interval */
    uint64_t first_tick;
    int64_t date_ns;
    uint32_t
        previous; /* these two: the inputs that end where it begins and begin where it ends, or NO_INPUT */
    uint32_t next;
};

struct input_scan {
    struct notes *notes;
    struct sync_points *sync_points;
    GArray *inputs;
    GArray *clocks;
    GArray *owners;
    GArray *jobs;
    GHashTable *clocks_by_host;
    struct pair_map recordings; /* the input that holds each, from 1 */
    struct pair_map regions;    /* only to count them */
    uint64_t location_count;
    bool has_mpi_calls; /* ranks are known without them too */
};

void scan_init(struct input_scan *scan, struct notes *notes, struct sync_points *sync_points);
void scan_clear(struct input_scan *scan);

/* An archive that cannot be used is noted and left out. */
void scan_add(struct input_scan *scan, const char *folder);

/* After the last scan_add(): puts each interval of a rotation at the very end of the one before. */
void scan_join_intervals(struct input_scan *scan);

static inline struct input *scan_input(const struct input_scan *scan, uint32_t number)
{
    return &g_array_index(scan->inputs, struct input, number);
}

/* Fails if it is no longer what was scanned. */
struct merge_source *input_reopen(const struct input *input, GError **error);

uint64_t source_content(const struct merge_source *source);
bool source_node_is_root_of(const struct merge_source *source, uint64_t node, const char *class);
const struct input_host *input_host_of(const struct input *input, const struct merge_source *source,
                                       uint64_t location);

/* Adds the ends of the input's messages and collectives. */
void scan_traffic(struct sync_points *sync_points, const struct input *input, struct merge_source *source,
                  const struct rank_list *rank_list);
