#include "tools/html/model.h"

#include "base/units.h"

struct model *model_new(const struct reader *reader, struct time_range range, struct page_budget budget)
{
    const struct trace *trace = reader_trace(reader);
    struct model *model = g_new(struct model, 1);
    *model = (struct model){
        .reader = reader,
        .trace = trace,
        .range = range,
        .labels = labels_new(trace),
        .sample_pool = lane_pool_new(budget.samples, 0),
        .pool = lane_pool_new(budget.pieces, LABEL_OTHER_THREADS),
        .rows = g_ptr_array_new_with_free_func(g_free),
        .row_of_location = g_new0(struct page_row *, trace->locations->len + 1),
        .series = g_ptr_array_new_with_free_func(g_free),
        .scopes = g_string_chunk_new(KIB),
        .sampled = g_new0(struct sampled, trace->context_count + 1),
    };
    lane_pool_set_extent(model->pool, range.from, range.to);
    for (guint i = 0; i < trace->generators->len && !model->event; i++) {
        const struct trace_generator *generator = trace->generators->pdata[i];
        model->event = generator->counts_time ? NULL : generator->event;
    }
    return model;
}

void model_free(struct model *model)
{
    labels_free(model->labels);
    lane_pool_free(model->sample_pool);
    lane_pool_free(model->pool);
    g_ptr_array_unref(model->rows);
    g_free(model->row_of_location);
    g_ptr_array_unref(model->series);
    g_string_chunk_free(model->scopes);
    g_free(model->sampled);
    g_free(model);
}

struct page_row *model_add_row(struct model *model, const char *host, int32_t cpu)
{
    struct page_row *row = g_new(struct page_row, 1);
    *row = (struct page_row){.host = host, .cpu = cpu};
    g_ptr_array_add(model->rows, row);
    return row;
}

struct page_row *model_row(struct model *model, const struct trace_location *location)
{
    struct page_row **row = &model->row_of_location[location->index];
    if (!*row) {
        *row = model_add_row(model, location->host, location->cpu);
        (*row)->location = location;
    }
    return *row;
}

struct lane *model_lane(struct model *model, struct page_row *row, enum row_lane which)
{
    if (row->lanes[which])
        return row->lanes[which];
    bool lists_threads = which == LANE_THREADS || (which == LANE_ACTIVITY && row->cpu != TRACE_ABSENT);
    row->lanes[which] = which == LANE_SAMPLES
                            ? lane_new(model->sample_pool, MERGE_BY_LOT)
                            : lane_new(model->pool, lists_threads ? MERGE_BY_FEW_KEYS : MERGE_BY_KEY);
    return row->lanes[which];
}

void model_add_whole(struct model *model, struct page_row *row, enum row_lane which, struct piece piece)
{
    if (time_range_touches(model->range, piece.start, piece.end))
        lane_add(model_lane(model, row, which), piece);
}

void model_add_span(struct model *model, struct page_row *row, enum row_lane which, uint64_t start,
                    uint64_t end, uint32_t key)
{
    if (time_range_touches(model->range, start, end))
        lane_add(model_lane(model, row, which),
                 piece_of_span(MAX(start, model->range.from), MIN(end, model->range.to), key));
}
