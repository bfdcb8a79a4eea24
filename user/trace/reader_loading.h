/* What the callbacks for definitions share. After a fault they go on harmlessly, and then interrupt. */
#pragma once

#include "base/pair_map.h"
#include "trace/reader_private.h"

struct system_node {
    const char *name;
    const struct system_node *parent;
    struct system_node *host;
    uint32_t cpu_count; /* of a host */
    bool is_host;
    bool is_cpu;
};

struct location_group {
    const char *name;
    const struct system_node *node; /* may be NULL */
    int32_t rank;
};

struct loading {
    struct reader *reader;
    GHashTable *locations;   /* by id */
    GPtrArray *nodes;        /* parents first */
    struct pair_map sources; /* by file and line: the place in `owned`, plus one */
    const char *fault;
};

static inline void *loading_find(struct loading *loading, enum id_kind kind, uint32_t id)
{
    void *definition = id_table_find(&loading->reader->ids[kind], id);
    if (!definition)
        loading->fault = "is damaged: a definition refers to one that does not precede it";
    return definition;
}

static inline const char *loading_find_string(struct loading *loading, OTF2_StringRef id)
{
    const char *text = id == OTF2_UNDEFINED_STRING ? NULL : loading_find(loading, ID_STRING, id);
    return text ? text : "";
}

static inline OTF2_CallbackCode loading_outcome(const struct loading *loading)
{
    return loading->fault ? OTF2_CALLBACK_INTERRUPT : OTF2_CALLBACK_SUCCESS;
}

static inline OTF2_CallbackCode loading_define(struct loading *loading, enum id_kind kind, uint32_t id,
                                               const void *definition)
{
    struct id_table *table = &loading->reader->ids[kind];
    if (id_table_find(table, id))
        loading->fault = "is damaged: an id is defined twice";
    else if (id == table->dense->len)
        g_ptr_array_add(table->dense, (void *)definition);
    else
        g_hash_table_insert(table->sparse, GUINT_TO_POINTER(id), (void *)definition);
    return loading_outcome(loading);
}

static inline void *append_copy(GPtrArray *array, const void *definition, size_t size)
{
    void *copy = g_memdup2(definition, size);
    g_ptr_array_add(array, copy);
    return copy;
}

void loading_add_place_callbacks(OTF2_GlobalDefReaderCallbacks *callbacks);
void loading_add_mpi_group(struct loading *loading, OTF2_GroupRef id, OTF2_GroupType type,
                           OTF2_GroupFlag flags, uint32_t count, const uint64_t *members);
/* Gives each location its host, rank and CPU, which may be defined after it. */
void loading_finish_places(struct loading *loading);

/* For metrics and I/O. */
void loading_add_measure_callbacks(OTF2_GlobalDefReaderCallbacks *callbacks);
