#include "features/mpi/call_sites.h"

#include <string.h>

#include "base/pair_map.h"
#include "report/callers.h"
#include "report/mpi_frames.h"

struct call_sites {
    const struct trace *trace;
    struct pair_map known; /* a context's index plus one, by context */
    GHashTable *by_path;
};

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const struct trace_context *call_site_of(const struct trace_context *call)
{
    const struct trace_context *site = call ? call->parent : NULL;
    while (site && site->parent && mpi_is_library(site->region->binary))
        site = site->parent;
    return site;
}

char *call_site_source(const struct trace_context *site)
{
    return site && site->source && site->source->line
               ? g_strdup_printf("%s:%u", file_name(site->source->file), site->source->line)
               : NULL;
}

struct call_sites *call_sites_new(const struct trace *trace)
{
    struct call_sites *sites = g_new0(struct call_sites, 1);
    sites->trace = trace;
    sites->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return sites;
}

void call_sites_free(struct call_sites *sites)
{
    pair_map_clear(&sites->known);
    g_hash_table_unref(sites->by_path);
    g_free(sites);
}

const struct trace_context *call_sites_first_alike(struct call_sites *sites, const struct trace_context *call)
{
    if (!call)
        return NULL;
    uint32_t *known = pair_map_claim(&sites->known, (uintptr_t)call, 0);
    if (!*known) {
        g_autofree char *path = context_fold(call);
        g_autofree char *source = call_site_source(call_site_of(call));
        char *key = g_strconcat(path, "\n", source, NULL);
        const struct trace_context *first = g_hash_table_lookup(sites->by_path, key);
        g_hash_table_insert(sites->by_path, key, (void *)(first ? first : call));
        *known = trace_context_index(sites->trace, first ? first : call) + 1;
    }
    return &sites->trace->contexts[*known - 1];
}
