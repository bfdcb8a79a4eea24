/* The view `advice`: the causes that cost most time, each with its evidence and a remedy. */
#include "tools/advice/scan.h"

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(1 << 12);
    struct verdict verdict = {.texts = texts};
    return scan_run(reader, options->range, &verdict, error) ? verdict_tabulate(&verdict) : NULL;
}

const struct view advice_view = {.name = "advice", .compute = compute};
