/* Shared by the reader's files. */
#pragma once

#include <otf2/otf2.h>

#include "base/units.h"
#include "trace/reader.h"

/* Definitions by id. Ids that count up from zero cost an array look-up; others go through a hash table. */
struct id_table {
    GPtrArray *dense;
    GHashTable *sparse;
};

static inline void *id_table_find(const struct id_table *table, uint32_t id)
{
    return id < table->dense->len ? table->dense->pdata[id]
                                  : g_hash_table_lookup(table->sparse, GUINT_TO_POINTER(id));
}

enum id_kind {
    ID_STRING,
    ID_ATTRIBUTE, /* a GUINT_TO_POINTER of enum attribute_role */
    ID_LOCATION_GROUP,
    ID_RANK_GROUP,
    ID_COMM,
    ID_WINDOW, /* its communicator */
    ID_SOURCE,
    ID_REGION,
    ID_CONTEXT,
    ID_GENERATOR,
    ID_NODE,
    ID_MEMBER,
    ID_METRIC,
    ID_IO_PARADIGM, /* its identification */
    ID_IO_FILE,     /* its path */
    ID_IO_HANDLE,
    ID_KIND_COUNT,
};

enum attribute_role {
    ROLE_UNDEFINED,
    ROLE_OTHER,
    ROLE_PID,
    ROLE_TID,
    ROLE_PROCESS,
    ROLE_COMM,
    ROLE_PROCESS_COMM,
    ROLE_EXIT_STATUS,
    ROLE_PERIOD,
    ROLE_CONTAINER,
    ROLE_CPU_TIME,
    ROLE_COUNT,
};

struct reader {
    OTF2_Reader *otf2;
    char *stem;        /* the anchor's path without ".otf2" */
    bool is_ours;      /* so it must keep to our contract */
    struct lo2s *lo2s; /* NULL unless that wrote it */
    uint64_t ticks_per_second;
    uint64_t first_tick;
    uint64_t length_ticks;
    struct trace trace;
    GStringChunk *strings;
    struct id_table ids[ID_KIND_COUNT];
    GHashTable *attributes;            /* ids by name */
    GPtrArray *owned;                  /* whatever else the definitions point to */
    const OTF2_AttributeList *current; /* of the event that is being visited */
    const struct trace_selection *selection;
    GHashTable *selected_hosts; /* of the selected ranks; NULL without such a list */
    const char *only_host;
    bool sought_threads;
    bool found_thread;
    bool *knows_local_ids; /* by location; NULL before the first visit */
    bool warned_of_damage;
};

/* Sets up `trace`, `strings`, `ids` and the clock. Call reader_free_definitions() even after a failure. */
bool reader_load_definitions(struct reader *reader, GError **error);
void reader_free_definitions(struct reader *reader);

/* Prints it, and keeps it in the trace's `warnings`. */
void reader_warn(struct reader *reader, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline uint64_t reader_ticks_to_ns(const struct reader *reader, uint64_t ticks)
{
    if (reader->ticks_per_second == NS_PER_S)
        return ticks;
    unsigned __int128 nanoseconds = (unsigned __int128)ticks * NS_PER_S / reader->ticks_per_second;
    return (uint64_t)MIN(nanoseconds, UINT64_MAX);
}

/* NULL and the size for a regular file that we may read; otherwise a phrase such as "is missing". */
const char *reader_check_file(const char *path, uint64_t *size);
