#include "features/openmp/planner.h"

/* 0 when no segment holds it. */
static uint64_t address_at(const struct image *image, uint64_t offset)
{
    for (guint i = 0; offset && i < image->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(image->segments, GElf_Phdr, i);
        if (offset - segment->p_offset < segment->p_filesz && (segment->p_flags & PF_X))
            return offset - segment->p_offset + segment->p_vaddr;
    }
    return 0;
}

/* As its frames are named in samples. Where that does not tell whose it is, the caller stands in front. */
static char *name_region(const struct planning *planning, uint64_t function, const char *qualifier,
                         uint64_t call)
{
    const struct symbol_list *symbols = &planning->symbols;
    const struct code_symbol *own = function ? symbol_list_find(symbols, function) : NULL;
    const struct code_symbol *caller = call ? symbol_list_find(symbols, call) : NULL;
    g_autofree char *file = g_path_get_basename(planning->request->path);
    g_autofree char *bare = own ? symbol_title(symbols, own) : NULL;
    g_autofree char *name = own ? g_strconcat(bare, qualifier, NULL)
                                : g_strdup_printf("%s+0x%" G_GINT64_MODIFIER "x", file, function);
    if (!caller || (own && own->name[0] != '.'))
        return g_steal_pointer(&name);
    g_autofree char *title = symbol_title(symbols, caller);
    return g_strdup_printf("%s: %s", title, name);
}

static int compare_addresses(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

/* A pattern holds two offsets: of the region's function, and of the call that started it. */
static uint64_t address_in(const struct planning *planning, guint pattern, bool of_call)
{
    char *rest = ((const struct probe_pattern *)planning->request->patterns->pdata[pattern])->glob;
    uint64_t function = g_ascii_strtoull(rest, &rest, 10);
    return address_at(&planning->image, of_call ? g_ascii_strtoull(rest, NULL, 10) : function);
}

void openmp_name_regions(struct planning *planning)
{
    const struct plan_request *request = planning->request;
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (guint i = 0; i < request->patterns->len; i++)
        g_array_append_vals(functions, &(uint64_t){address_in(planning, i, false)}, 1);
    g_array_sort(functions, compare_addresses);
    /* The program is running, and DWARF would take long. Each region has a symbol, which tells as much. */
    g_auto(GStrv) qualifiers = naming_qualifiers(request->file, request->path, DWARF_NONE,
                                                 (const uint64_t *)(void *)functions->data, functions->len);
    for (guint i = 0; i < request->patterns->len; i++) {
        uint64_t function = address_in(planning, i, false);
        guint index = 0;
        g_array_binary_search(functions, &function, compare_addresses, &index);
        g_ptr_array_add(planning->plan->names,
                        name_region(planning, function, qualifiers[index], address_in(planning, i, true)));
    }
}
