#include "report/callers.h"

#include <string.h>

#include "format/kernel_names.h"

bool region_is_in_kernel(const struct trace_region *region)
{
    return binary_is_in_kernel(region->binary);
}

static bool is_in_c_library(const struct trace_region *region)
{
    const char *slash = strrchr(region->binary, '/');
    return slash && (g_str_has_prefix(slash, "/libc.so") || g_str_has_prefix(slash, "/libc-2.") ||
                     g_str_has_prefix(slash, "/libpthread"));
}

const struct trace_context *context_own_code(const struct trace_context *context)
{
    const struct trace_context *library = NULL;
    for (; context; context = context->parent) {
        if (is_in_c_library(context->region))
            library = library ? library : context;
        else if (!region_is_in_kernel(context->region))
            return context;
    }
    return library;
}

char *context_fold(const struct trace_context *context)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (; context; context = context->parent)
        g_ptr_array_add(names, (char *)context->region->name);
    GString *folded = g_string_new(NULL);
    for (guint i = names->len; i-- > 0;)
        g_string_append_printf(folded, "%s%s", (const char *)names->pdata[i], i ? ";" : "");
    return g_string_free(folded, FALSE);
}
