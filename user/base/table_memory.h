/* Memory for a table whose look-ups are scattered, where a missed translation costs more than the look-up. */
#pragma once

#include <glib.h>
#include <string.h>
#include <sys/mman.h>

/* Zeroed, and on huge pages where it is large enough. Free it with g_aligned_free(). */
static inline void *table_memory_new(size_t bytes)
{
    const size_t huge_page = 2UL << 20;
    if (bytes < huge_page)
        return g_aligned_alloc0(1, bytes, sizeof(void *));
    void *memory = g_aligned_alloc(1, bytes, huge_page);
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memset(memory, 0, bytes);
}
