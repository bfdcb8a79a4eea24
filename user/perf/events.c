#include "perf/events.h"

#include <string.h>
#include <unistd.h>

#include "base/message.h"
#include "base/text.h"
#include "perf/flop_events.h"
#include "perf/generic_events.h"
#include "perf/pmu.h"
#include "perf/tracefs.h"
#include "perf/vendor_events.h"

enum {
    HIGHEST_PRECISION = 3
};

struct modifiers {
    bool user;
    bool kernel;
    unsigned precision;
};

/* Cuts `:u`, `:k:pp` or the `u` of `pmu/event/u` off the name. */
static struct modifiers take_modifiers(char *name)
{
    struct modifiers modifiers = {0};
    for (;;) {
        char *colon = strrchr(name, ':');
        char *slash = strrchr(name, '/');
        char *mark = colon ? colon : slash != strchr(name, '/') ? slash : NULL;
        if (!mark || !mark[1] || mark[1 + strspn(mark + 1, "ukpUKP")])
            return modifiers;
        for (const char *letter = mark + 1; *letter; letter++) {
            modifiers.user |= g_ascii_tolower(*letter) == 'u';
            modifiers.kernel |= g_ascii_tolower(*letter) == 'k';
            modifiers.precision += g_ascii_tolower(*letter) == 'p';
        }
        mark[*mark == '/'] = '\0';
    }
}

static void apply_modifiers(struct modifiers modifiers, struct perf_event_attr *attr)
{
    if (modifiers.user || modifiers.kernel) {
        attr->exclude_user = !modifiers.user;
        attr->exclude_kernel = !modifiers.kernel;
        attr->exclude_hv = true;
    }
    attr->precise_ip = MIN(modifiers.precision, HIGHEST_PRECISION);
}

static bool find_raw(const char *name, struct perf_event_attr *attr)
{
    if (g_ascii_tolower(name[0]) != 'r')
        return false;
    const char *digits = g_ascii_strncasecmp(name + 1, "0x", 2) == 0 ? name + 3 : name + 1;
    uint64_t config = 0;
    if (!g_ascii_string_to_unsigned(digits, 16, 0, UINT64_MAX, &config, NULL))
        return false;
    attr->type = PERF_TYPE_RAW;
    attr->config = config;
    return true;
}

static bool find_vendor_event(const char *name, struct perf_event_attr *attr)
{
    return flop_model_encode(flop_model_of_this_cpu(), name, attr) || vendor_event_find(name, attr);
}

/* Without a match, adds the tracepoints to `known`, or sets `error` when they cannot be read. */
static bool find_tracepoint(const char *name, struct perf_event_attr *attr, GPtrArray *known, GError **error)
{
    int tracefs = tracefs_open(error);
    if (tracefs < 0)
        return false;
    uint64_t id = 0;
    bool found = tracefs_find_id(tracefs, name, &id);
    if (!found)
        tracefs_add_names(tracefs, known);
    for (guint i = 0; !found && i < known->len; i++)
        found =
            g_ascii_strcasecmp(name, known->pdata[i]) == 0 && tracefs_find_id(tracefs, known->pdata[i], &id);
    close(tracefs);
    if (found) {
        attr->type = PERF_TYPE_TRACEPOINT;
        attr->config = id;
    }
    return found;
}

static bool fail_unknown(const char *pmu_root, const char *name, GPtrArray *known, GError **error)
{
    const char *lists = known->len > 0 ? "--list-events and --list-tracepoints" : "--list-events";
    generic_event_add_names(known);
    pmu_add_names(pmu_root, known);
    vendor_event_add_names(known);
    g_autofree char *nearest = text_nearest(name, (const char *const *)known->pdata, known->len);
    if (nearest)
        return fail(error, "it is not known.\nDid you mean %s? See %s.", nearest, lists);
    return fail(error, "it is not known.\nSee %s.", lists);
}

/* `pmu/terms/`; the last slash may be left out. */
static bool encode_slashed(const char *pmu_root, const char *name, struct perf_event_attr *attr,
                           GError **error)
{
    g_auto(GStrv) parts = g_strsplit(name, "/", 3);
    if (!*parts[1] || (parts[2] && *parts[2]))
        return fail(error, "it is not of the form pmu/event/ or pmu/field=value,.../.\n"
                           "Only the modifiers u, k and p may follow. See --list-events.");
    return pmu_encode(pmu_root, parts[0], parts[1], attr, error);
}

/* `pmu:event`, a tracepoint's `group:name` or a vendor's `EVENT:UMASK`. */
static bool encode_pair(const char *pmu_root, const char *name, struct perf_event_attr *attr, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(name, ":", 2);
    if (pmu_has_event(pmu_root, parts[0], parts[1]))
        return pmu_encode(pmu_root, parts[0], parts[1], attr, error);
    struct perf_event_attr generic = {0};
    if (generic_event_find(parts[0], &generic))
        return fail(error, "':%s' is not a modifier.\nUse :u (user), :k (kernel) or :p (precise).", parts[1]);

    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) tracefs_error = NULL;
    if (find_tracepoint(name, attr, known, &tracefs_error) || find_vendor_event(name, attr))
        return true;
    if (tracefs_error)
        return fail(error, "%s", tracefs_error->message);
    return fail_unknown(pmu_root, name, known, error);
}

static bool encode(const char *pmu_root, const char *name, struct perf_event_attr *attr, GError **error)
{
    if (generic_event_find(name, attr) || find_raw(name, attr))
        return true;
    if (strchr(name, '/'))
        return encode_slashed(pmu_root, name, attr, error);
    if (strchr(name, ':'))
        return encode_pair(pmu_root, name, attr, error);
    g_autofree char *pmu = pmu_find_by_event(pmu_root, name);
    if (pmu)
        return pmu_encode(pmu_root, pmu, name, attr, error);
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    return find_vendor_event(name, attr) || fail_unknown(pmu_root, name, known, error);
}

bool event_parse_below(const char *pmu_root, const char *text, struct event *event, GError **error)
{
    *event = (struct event){.name = g_strstrip(g_strdup(text)), .attr.size = sizeof(event->attr)};
    g_autofree char *name = g_strdup(event->name);
    struct modifiers modifiers = take_modifiers(name);
    if (!encode(pmu_root, name, &event->attr, error)) {
        g_prefix_error(error, "cannot use the event '%s': ", event->name);
        event_clear(event);
        return false;
    }
    apply_modifiers(modifiers, &event->attr);
    return true;
}

bool event_parse(const char *text, struct event *event, GError **error)
{
    return event_parse_below(PMU_ROOT, text, event, error);
}

GStrv event_expand(const char *pmu_root, const char *text)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *name = g_strdup(text);
    take_modifiers(name);
    const char *slash = strchr(text, '/');
    g_autofree char *unit = slash ? g_strndup(text, slash - text) : g_strdup("*");
    g_auto(GStrv) pmus = pmu_find_boxes(pmu_root, unit);
    bool is_generic = generic_event_find(name, &(struct perf_event_attr){0});
    bool any = false;
    for (char **pmu = pmus; *pmu && !is_generic; pmu++) {
        if (!slash && !pmu_has_event(pmu_root, *pmu, name))
            continue;
        g_autofree char *part = slash ? g_strconcat(*pmu, slash, NULL)
                                      : g_strconcat(*pmu, "/", name, "/", text + strlen(name), NULL);
        g_strv_builder_add(builder, part);
        any = true;
    }
    if (!any)
        g_strv_builder_add(builder, text);
    return g_strv_builder_end(builder);
}

void event_clear(struct event *event)
{
    g_free(event->name);
    *event = (struct event){0};
}

bool event_counts_time(const struct event *event)
{
    return event->attr.type == PERF_TYPE_SOFTWARE &&
           (event->attr.config == PERF_COUNT_SW_CPU_CLOCK || event->attr.config == PERF_COUNT_SW_TASK_CLOCK);
}
