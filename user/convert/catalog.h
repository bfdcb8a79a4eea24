/* The strings, regions and calling contexts of the archive being written. Each number is its OTF2 reference.
 */
#pragma once

#include <glib.h>
#include <otf2/otf2.h>
#include <stdbool.h>

#include "base/pair_map.h"

#define NO_REFERENCE UINT32_MAX

struct catalog_region {
    uint32_t name;
    uint32_t linkage;
    uint32_t group; /* a string */
    uint32_t file;  /* a string, or NO_REFERENCE */
    bool artificial;
    OTF2_Paradigm paradigm; /* both 0 for the usual */
    OTF2_RegionRole role;
};

struct catalog_line {
    uint32_t file;
    uint32_t line;
};

/* What a context is, apart from its parent. */
struct catalog_site {
    uint32_t region;
    uint32_t line;   /* or NO_REFERENCE */
    uint64_t offset; /* a leaf's; otherwise NO_OFFSET */
};

#define NO_OFFSET UINT64_MAX

struct catalog_context {
    uint32_t parent; /* or NO_REFERENCE */
    uint32_t site;
    uint32_t depth; /* 1 for a root */
};

struct catalog_attribute {
    uint32_t name;
    uint32_t description;
    OTF2_Type type; /* a 32 or 64-bit integer, a double, or a reference to a definition */
};

struct catalog {
    GPtrArray *strings;
    GArray *regions;
    GArray *lines;
    GArray *sites;
    GArray *contexts;
    GArray *attributes;

    GStringChunk *text;
    GHashTable *string_index;
    struct pair_map region_index;
    struct pair_map line_index;
    struct pair_map site_index;
    struct pair_map context_index;
};

void catalog_init(struct catalog *catalog);
void catalog_clear(struct catalog *catalog);
/* Frees the memory that only serves to add contexts. */
void catalog_close_contexts(struct catalog *catalog);

/* The text is made printable first. */
uint32_t catalog_string(struct catalog *catalog, const char *text);
uint32_t catalog_format(struct catalog *catalog, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The attributes that every archive defines, under these references. */
enum fixed_attribute {
    ATTRIBUTE_PID,
    ATTRIBUTE_TID,
    ATTRIBUTE_COMM,
    ATTRIBUTE_PROCESS_COMM,
    ATTRIBUTE_PROCESS,
    ATTRIBUTE_EXIT_STATUS,
    ATTRIBUTE_WAKER,
    ATTRIBUTE_PERIOD,
    ATTRIBUTE_CONTAINER,
    ATTRIBUTE_CPU_TIME,
};

/* One attribute for each name. Keep the result: it is searched for. */
uint32_t catalog_attribute(struct catalog *catalog, const char *name, const char *description,
                           OTF2_Type type);

/* One region for each name in a group. */
uint32_t catalog_region(struct catalog *catalog, const struct catalog_region *region);
/* A region that is no function, and its site. Each call with a NULL name makes a new one, to be named later.
 */
uint32_t catalog_artificial_site(struct catalog *catalog, const char *name, const char *group);

uint32_t catalog_line(struct catalog *catalog, uint32_t file, uint32_t line);
/* Sites of callers are shared; a leaf's is made anew. */
uint32_t catalog_site(struct catalog *catalog, uint32_t region, uint32_t line, uint64_t offset);
uint32_t catalog_context(struct catalog *catalog, uint32_t parent, uint32_t site);

static inline const struct catalog_context *catalog_context_at(const struct catalog *catalog,
                                                               uint32_t context)
{
    return &g_array_index(catalog->contexts, struct catalog_context, context);
}

static inline const struct catalog_site *catalog_site_at(const struct catalog *catalog, uint32_t site)
{
    return &g_array_index(catalog->sites, struct catalog_site, site);
}

static inline struct catalog_region *catalog_region_at(const struct catalog *catalog, uint32_t region)
{
    return &g_array_index(catalog->regions, struct catalog_region, region);
}

/* A location's previous context, with its ancestors by depth. All zeros is at no context. */
struct context_trail {
    uint32_t *contexts;
    uint32_t capacity;
    uint32_t depth;
};

/* Moves to `context`, which may be NO_REFERENCE. Returns OTF2's unwind distance: the new frames, plus one. */
uint32_t catalog_move(const struct catalog *catalog, struct context_trail *trail, uint32_t context);
