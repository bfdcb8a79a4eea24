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

struct survey {
    struct notes *notes;
    struct meetings *meetings;
    GArray *inputs;
    GArray *clocks;
    GArray *owners;
    GArray *jobs;
    GHashTable *clocks_by_host;
    struct pair_map recordings; /* the input that holds each, from 1 */
    struct pair_map regions;    /* only to count them */
    uint64_t location_count;
};

void survey_init(struct survey *survey, struct notes *notes, struct meetings *meetings);
void survey_clear(struct survey *survey);

/* An archive that cannot be used is noted and left out. */
void survey_add(struct survey *survey, const char *folder);

/* After the last survey_add(): puts each interval of a rotation at the very end of the one before. */
void survey_join_intervals(struct survey *survey);

static inline struct input *survey_input(const struct survey *survey, uint32_t number)
{
    return &g_array_index(survey->inputs, struct input, number);
}

/* Fails if it is no longer what was surveyed. */
struct source *input_reopen(const struct input *input, GError **error);

uint64_t source_content(const struct source *source);
bool source_node_is_root_of(const struct source *source, uint64_t node, const char *class);
const struct input_host *input_host_of(const struct input *input, const struct source *source,
                                       uint64_t location);

/* Adds the ends of the input's messages and collectives. */
void survey_traffic(struct meetings *meetings, const struct input *input, struct source *source,
                    const struct seating *seating);
