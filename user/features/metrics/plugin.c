/* The values of one Score-P metric plugin, fetched from its process. */
#include <math.h>
#include <otf2/OTF2_Events.h>

#include "base/clock.h"
#include "base/message.h"
#include "features/metrics/config.h"
#include "features/metrics/plugin_process.h"
#include "record/polling/polled.h"

enum {
    DECIMAL_EXPONENT_MAX = 18
};

static const OTF2_MetricMode modes[] = {
    [SCOREP_ACCUMULATED_START] = OTF2_METRIC_ACCUMULATED_START,
    [SCOREP_ACCUMULATED_POINT] = OTF2_METRIC_ACCUMULATED_POINT,
    [SCOREP_ACCUMULATED_LAST] = OTF2_METRIC_ACCUMULATED_LAST,
    [SCOREP_ACCUMULATED_NEXT] = OTF2_METRIC_ACCUMULATED_NEXT,
    [SCOREP_ABSOLUTE_POINT] = OTF2_METRIC_ABSOLUTE_POINT,
    [SCOREP_ABSOLUTE_LAST] = OTF2_METRIC_ABSOLUTE_LAST,
    [SCOREP_ABSOLUTE_NEXT] = OTF2_METRIC_ABSOLUTE_NEXT,
    [SCOREP_RELATIVE_POINT] = OTF2_METRIC_RELATIVE_POINT,
    [SCOREP_RELATIVE_LAST] = OTF2_METRIC_RELATIVE_LAST,
    [SCOREP_RELATIVE_NEXT] = OTF2_METRIC_RELATIVE_NEXT,
};
static const OTF2_Type types[] = {
    [SCOREP_INT64] = OTF2_TYPE_INT64, [SCOREP_UINT64] = OTF2_TYPE_UINT64, [SCOREP_DOUBLE] = OTF2_TYPE_DOUBLE};

struct plugin_series {
    struct plugin_metric metric;
    double factor; /* or 0, where the archive's exponent can say it */
    struct series_member member;
    struct series_class class;
    struct series *series;
    uint64_t last_time;
    bool has_opening;
    uint64_t opening;
};

struct plugin_reader {
    char *name;
    struct series_log *log;
    struct plugin_process process;
    uint64_t timeout_ns;
    GPtrArray *series;
    bool answers_at_end;
    uint64_t from; /* earlier values have no journal to go to */
    uint64_t created;
    uint64_t began;
    uint64_t future_values;
};

static bool add_series(struct plugin_reader *reader, const struct plugin_metric *metric, GError **error)
{
    if (reader->series->len == PLUGIN_METRICS_MAX)
        return fail(error, "it has more than %d metrics.\nName fewer events.", PLUGIN_METRICS_MAX);
    if (metric->mode >= G_N_ELEMENTS(modes) || metric->type >= G_N_ELEMENTS(types) ||
        metric->base > SCOREP_DECIMAL)
        return fail(error, "its metric '%s' has no valid mode, type or base.\nLeave that event out.",
                    metric->name);
    struct plugin_series *own = g_new0(struct plugin_series, 1);
    own->metric = *metric;
    if (metric->base == SCOREP_BINARY
            ? metric->exponent != 0
            : metric->exponent < -DECIMAL_EXPONENT_MAX || metric->exponent > DECIMAL_EXPONENT_MAX)
        own->factor = pow(metric->base == SCOREP_BINARY ? 2 : 10, (double)metric->exponent);
    own->member = (struct series_member){
        .name = own->metric.name,
        .description = own->metric.description,
        .unit = own->metric.unit,
        .kind = SERIES_FOREIGN,
        .type = own->factor ? OTF2_TYPE_DOUBLE : types[metric->type],
        .exponent = own->factor ? 0 : (int)metric->exponent,
        .foreign_mode = modes[metric->mode],
    };
    /* An asynchronous plugin hands over one metric's past after the other, so each needs a location. */
    own->class = (struct series_class){.location = metric->timing >= SCOREP_ASYNC_EVENT ? own->metric.name
                                                                                        : reader->name,
                                       .members = &own->member,
                                       .member_count = 1};
    own->series = series_new(reader->log, &own->class, (struct series_subject){.scope = SERIES_OF_HOST});
    g_ptr_array_add(reader->series, own);
    return true;
}

static uint64_t scaled(const struct plugin_series *own, uint64_t bits)
{
    if (!own->factor)
        return bits;
    OTF2_MetricValue value = {.unsigned_int = bits};
    return series_bits(own->factor * (own->metric.type == SCOREP_DOUBLE  ? value.floating_point
                                      : own->metric.type == SCOREP_INT64 ? (double)value.signed_int
                                                                         : (double)bits));
}

static void put(struct plugin_series *own, uint64_t time, uint64_t bits)
{
    own->last_time = time;
    own->has_opening = false;
    series_put_at(own->series, time, &(uint64_t){scaled(own, bits)});
}

/* Some plugins note only changes, so the last value before the recording is the one that it opens with. */
static void put_opening(const struct plugin_reader *reader, struct plugin_series *own)
{
    if (own->has_opening)
        put(own, reader->from, own->opening);
}

/* Some plugins hand over all their values each time. */
static void put_values(struct plugin_reader *reader, const struct plugin_message *message, size_t count)
{
    struct plugin_series *own = reader->series->pdata[message->number];
    uint64_t now = clock_now();
    for (const struct scorep_value *value = message->values; value < message->values + count; value++) {
        reader->future_values += value->time > now;
        if (value->time < reader->created || value->time <= own->last_time || value->time > now)
            continue;
        if (value->time > reader->from) {
            put_opening(reader, own);
            put(own, value->time, value->bits);
        } else if (own->last_time == 0 && own->metric.mode < SCOREP_RELATIVE_POINT) {
            own->has_opening = true;
            own->opening = value->bits;
        }
    }
}

static bool receive_answer(struct plugin_reader *reader, bool takes_metrics, GError **error)
{
    uint64_t deadline = clock_now() + reader->timeout_ns;
    struct plugin_message message;
    size_t count = 0;
    while (plugin_process_receive(&reader->process, deadline, &message, &count, error)) {
        if (message.kind == PLUGIN_DONE)
            return true;
        if (message.kind == PLUGIN_VALUES && !takes_metrics && message.number < reader->series->len)
            put_values(reader, &message, count);
        else if (message.kind != PLUGIN_METRIC || !takes_metrics)
            return fail(error, "it wrote to a descriptor that is not its own.");
        else if (!add_series(reader, &message.metric, error))
            return false;
    }
    return false;
}

static void notice_missing_values(const struct plugin_reader *reader)
{
    if (reader->future_values)
        series_log_notice(reader->log,
                          "dropped %" G_GUINT64_FORMAT
                          " values of the metric plugin '%s', whose times lie in the future.",
                          reader->future_values, reader->name);
    const char *first = NULL;
    unsigned count = 0;
    for (guint i = 0; i < reader->series->len; i++) {
        const struct plugin_series *own = reader->series->pdata[i];
        if (own->last_time == 0 && count++ == 0)
            first = own->metric.name;
    }
    if (count)
        series_log_notice(reader->log,
                          "the metric plugin '%s' gave no value within the recording for '%s'%s.",
                          reader->name, first, count > 1 ? " and others" : "");
}

static void read_plugin(void *state, enum poll_reason reason)
{
    static const enum plugin_order orders[] = {[POLL_FIRST] = PLUGIN_BEGIN,
                                               [POLL_INTERVAL] = PLUGIN_POLL,
                                               [POLL_ROTATION] = PLUGIN_FLUSH,
                                               [POLL_LAST] = PLUGIN_END};
    struct plugin_reader *reader = state;
    if (reader->process.channel < 0 || (reader->answers_at_end && reason == POLL_INTERVAL))
        return;
    uint64_t time = series_log_time(reader->log);
    if (reason == POLL_FIRST)
        reader->from = reader->began = time;
    else if (reason == POLL_ROTATION && reader->answers_at_end)
        reader->from = time;
    plugin_process_order(&reader->process, orders[reason]);
    g_autoptr(GError) error = NULL;
    if (!receive_answer(reader, false, &error)) {
        series_log_notice(
            reader->log, "the metric plugin '%s' lacks values from %.1f s into the recording on: %s",
            reader->name, reader->answers_at_end ? 0 : (double)(time - reader->began) / NS_PER_S,
            g_strdelimit(error->message, "\n", ' '));
        plugin_process_end(&reader->process, 0);
        return;
    }
    for (guint i = 0; i < reader->series->len; i++)
        put_opening(reader, reader->series->pdata[i]);
    if (reason == POLL_LAST)
        notice_missing_values(reader);
}

static void destroy(void *state)
{
    struct plugin_reader *reader = state;
    plugin_process_end(&reader->process, clock_now() + reader->timeout_ns);
    g_ptr_array_unref(reader->series);
    g_free(reader->name);
    g_free(reader);
}

static void *create(struct poller_setup *setup, GError **error)
{
    const struct metric_config *config = metric_config(setup->config);
    const struct plugin_request *request =
        &g_array_index(config->plugins, struct plugin_request, setup->index);
    struct plugin_reader *reader = g_new(struct plugin_reader, 1);
    *reader = (struct plugin_reader){.name = g_strdup(request->name),
                                     .log = setup->log,
                                     .created = clock_now(),
                                     .timeout_ns = config->plugin_timeout_ns,
                                     .series = g_ptr_array_new_with_free_func(g_free)};
    if (!plugin_process_start(&reader->process, request, setup->config, error) ||
        !receive_answer(reader, true, error)) {
        g_prefix_error(error, "cannot use the metric plugin '%s': ", request->name);
        plugin_process_end(&reader->process, 0);
        destroy(reader);
        return NULL;
    }
    /* The last read may have to wait for the one before it. */
    setup->patience_ns += 2 * reader->timeout_ns;
    const struct plugin_series *first = reader->series->len ? reader->series->pdata[0] : NULL;
    reader->answers_at_end = first && first->metric.timing == SCOREP_ASYNC;
    if (reader->answers_at_end && setup->config->rotate_ns)
        series_log_notice(reader->log,
                          "the metric plugin '%s' hands over its values only at the end, so with --rotate "
                          "only the last archive has any.",
                          reader->name);
    return reader;
}

static bool is_wanted(const struct record_config *config)
{
    return metric_config(config)->plugins;
}

static unsigned count_plugins(const struct record_config *config)
{
    return metric_config(config)->plugins->len;
}

const struct poller plugin_poller = {
    .name = "a metric plugin",
    .is_wanted = is_wanted,
    .count = count_plugins,
    .create = create,
    .read = read_plugin,
    .destroy = destroy,
};
