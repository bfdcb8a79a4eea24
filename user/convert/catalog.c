#include "convert/catalog.h"

#include "base/text.h"

enum {
    TEXT_BLOCK_BYTES = 65536
};

static void add_fixed_attributes(struct catalog *catalog)
{
    static const struct {
        const char *name;
        const char *description;
        OTF2_Type type;
    } attributes[] = {
        [ATTRIBUTE_PID] = {"pid", "process id", OTF2_TYPE_UINT32},
        [ATTRIBUTE_TID] = {"tid", "thread id", OTF2_TYPE_UINT32},
        [ATTRIBUTE_COMM] = {"comm", "the thread's last name", OTF2_TYPE_STRING},
        [ATTRIBUTE_PROCESS_COMM] = {"process_comm", "the process's last name", OTF2_TYPE_STRING},
        [ATTRIBUTE_PROCESS] = {"process", "tells apart processes with the same id", OTF2_TYPE_UINT32},
        [ATTRIBUTE_EXIT_STATUS] = {"exit_status", "exit code, or 128 + signal", OTF2_TYPE_INT32},
        [ATTRIBUTE_WAKER] = {"waker", "the thread that ended the wait", OTF2_TYPE_UINT32},
        [ATTRIBUTE_CONTAINER] = {"container", "the id of the process's container", OTF2_TYPE_STRING},
        [ATTRIBUTE_CPU_TIME] = {"cpu_time", "nanoseconds that the kernel charged to the thread",
                                OTF2_TYPE_UINT64},
        [ATTRIBUTE_PERIOD] = {"period", "events that the sample stands for", OTF2_TYPE_UINT64},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
        catalog_attribute(catalog, attributes[i].name, attributes[i].description, attributes[i].type);
}

void catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){
        .strings = g_ptr_array_new(),
        .regions = g_array_new(FALSE, FALSE, sizeof(struct catalog_region)),
        .lines = g_array_new(FALSE, FALSE, sizeof(struct catalog_line)),
        .sites = g_array_new(FALSE, FALSE, sizeof(struct catalog_site)),
        .contexts = g_array_new(FALSE, FALSE, sizeof(struct catalog_context)),
        .attributes = g_array_new(FALSE, FALSE, sizeof(struct catalog_attribute)),
        .text = g_string_chunk_new(TEXT_BLOCK_BYTES),
        .string_index = g_hash_table_new(g_str_hash, g_str_equal),
    };
    catalog_string(catalog, "");
    add_fixed_attributes(catalog);
}

void catalog_close_contexts(struct catalog *catalog)
{
    pair_map_clear(&catalog->region_index);
    pair_map_clear(&catalog->line_index);
    pair_map_clear(&catalog->site_index);
    pair_map_clear(&catalog->context_index);
}

void catalog_clear(struct catalog *catalog)
{
    catalog_close_contexts(catalog);
    g_ptr_array_unref(catalog->strings);
    g_array_unref(catalog->regions);
    g_array_unref(catalog->lines);
    g_array_unref(catalog->sites);
    g_array_unref(catalog->contexts);
    g_array_unref(catalog->attributes);
    g_hash_table_unref(catalog->string_index);
    g_string_chunk_free(catalog->text);
}

uint32_t catalog_string(struct catalog *catalog, const char *text)
{
    void *found = NULL;
    if (g_hash_table_lookup_extended(catalog->string_index, text, NULL, &found))
        return GPOINTER_TO_UINT(found);
    g_autofree char *printable = text_printable(text);
    if (g_hash_table_lookup_extended(catalog->string_index, printable, NULL, &found))
        return GPOINTER_TO_UINT(found);
    char *kept = g_string_chunk_insert(catalog->text, printable);
    g_hash_table_insert(catalog->string_index, kept, GUINT_TO_POINTER(catalog->strings->len));
    g_ptr_array_add(catalog->strings, kept);
    return catalog->strings->len - 1;
}

uint32_t catalog_format(struct catalog *catalog, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return catalog_string(catalog, text);
}

static uint32_t append(GArray *items, const void *item)
{
    return g_array_append_vals(items, item, 1)->len - 1;
}

static uint32_t intern(struct pair_map *index, uint64_t wide, uint32_t narrow, GArray *items,
                       const void *item)
{
    uint32_t *slot = pair_map_claim(index, wide, narrow);
    if (!*slot)
        *slot = append(items, item) + 1;
    return *slot - 1;
}

uint32_t catalog_attribute(struct catalog *catalog, const char *name, const char *description, OTF2_Type type)
{
    struct catalog_attribute attribute = {catalog_string(catalog, name), catalog_string(catalog, description),
                                          type};
    for (guint i = 0; i < catalog->attributes->len; i++)
        if (g_array_index(catalog->attributes, struct catalog_attribute, i).name == attribute.name)
            return i;
    return append(catalog->attributes, &attribute);
}

uint32_t catalog_region(struct catalog *catalog, const struct catalog_region *region)
{
    uint32_t number = intern(&catalog->region_index, region->name, region->group, catalog->regions, region);
    /* A probed function's samples tell its file, and its calls what it does. Either may come first. */
    struct catalog_region *known = catalog_region_at(catalog, number);
    if (known->file == NO_REFERENCE)
        known->file = region->file;
    if (!known->paradigm) {
        known->paradigm = region->paradigm;
        known->role = region->role;
    }
    return number;
}

uint32_t catalog_artificial_site(struct catalog *catalog, const char *name, const char *group)
{
    uint32_t text = catalog_string(catalog, name ? name : "");
    struct catalog_region region = {text, text, catalog_string(catalog, group), NO_REFERENCE, true, 0, 0};
    return catalog_site(catalog, name ? catalog_region(catalog, &region) : append(catalog->regions, &region),
                        NO_REFERENCE, NO_OFFSET);
}

uint32_t catalog_line(struct catalog *catalog, uint32_t file, uint32_t line)
{
    return intern(&catalog->line_index, file, line, catalog->lines, &(struct catalog_line){file, line});
}

uint32_t catalog_site(struct catalog *catalog, uint32_t region, uint32_t line, uint64_t offset)
{
    struct catalog_site site = {region, line, offset};
    return offset == NO_OFFSET ? intern(&catalog->site_index, region, line, catalog->sites, &site)
                               : append(catalog->sites, &site);
}

static uint32_t depth_of(const struct catalog *catalog, uint32_t context)
{
    return context == NO_REFERENCE ? 0 : catalog_context_at(catalog, context)->depth;
}

uint32_t catalog_context(struct catalog *catalog, uint32_t parent, uint32_t site)
{
    uint32_t *slot = pair_map_claim(&catalog->context_index, parent, site);
    if (!*slot)
        *slot = append(catalog->contexts,
                       &(struct catalog_context){parent, site, depth_of(catalog, parent) + 1}) +
                1;
    return *slot - 1;
}

uint32_t catalog_move(const struct catalog *catalog, struct context_trail *trail, uint32_t context)
{
    uint32_t depth = depth_of(catalog, context);
    if (depth > trail->capacity) {
        trail->capacity = 2 * depth;
        trail->contexts = g_renew(uint32_t, trail->contexts, trail->capacity);
    }
    uint32_t common = depth;
    for (; common > 0 && (common > trail->depth || trail->contexts[common - 1] != context); common--) {
        trail->contexts[common - 1] = context;
        context = catalog_context_at(catalog, context)->parent;
    }
    trail->depth = depth;
    return depth - common + 1;
}
