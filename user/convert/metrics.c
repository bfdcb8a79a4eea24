#include "convert/metrics.h"

void metrics_init(struct metrics *metrics, struct catalog *catalog)
{
    *metrics = (struct metrics){catalog, g_array_new(FALSE, FALSE, sizeof(struct metric_member)),
                                g_array_new(FALSE, FALSE, sizeof(struct metric))};
    metrics_add_class(metrics,
                      &(struct metric_member){"CPU", "where the thread runs", "#", OTF2_METRIC_ABSOLUTE_NEXT,
                                              OTF2_TYPE_INT64, 0},
                      1, true);
}

void metrics_clear(struct metrics *metrics)
{
    g_array_unref(metrics->members);
    g_array_unref(metrics->all);
}

static const char *keep(const struct metrics *metrics, const char *text)
{
    uint32_t string = catalog_string(metrics->catalog, text);
    return metrics->catalog->strings->pdata[string];
}

uint32_t metrics_add_class(struct metrics *metrics, const struct metric_member *members, size_t count,
                           bool on_threads)
{
    struct metric class = {.first_member = metrics->members->len,
                           .member_count = (uint32_t)MIN(count, METRIC_MEMBERS_MAX),
                           .class = metrics->all->len,
                           .on_threads = on_threads};
    for (size_t i = 0; i < class.member_count; i++) {
        struct metric_member member = members[i];
        member.name = keep(metrics, member.name);
        member.description = keep(metrics, member.description);
        member.unit = keep(metrics, member.unit);
        g_array_append_val(metrics->members, member);
    }
    return g_array_append_val(metrics->all, class)->len - 1;
}

uint32_t metrics_add_instance(struct metrics *metrics, uint32_t class, const struct timeline_place *recorder,
                              struct metric_scope scope)
{
    struct metric instance = *metrics_at(metrics, class);
    instance.recorder = recorder;
    instance.scope = scope;
    return g_array_append_val(metrics->all, instance)->len - 1;
}
