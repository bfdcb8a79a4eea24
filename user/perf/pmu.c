#include "perf/pmu.h"

#include <stdint.h>
#include <string.h>

#include "base/hints.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "base/text.h"

#define UNCORE_PREFIX "uncore_"

enum {
    CONFIG_BITS = 64
};

struct encoding {
    const char *root;
    const char *pmu;
    GStrv events;
    GStrv fields;
    GPtrArray *unset; /* fields that an event leaves to the user, by `field=?` */
    struct perf_event_attr *attr;
};

static const char *find_name(GStrv names, const char *name)
{
    for (; *names; names++)
        if (g_ascii_strcasecmp(*names, name) == 0)
            return *names;
    return NULL;
}

/* Files with a dot hold an event's unit or scale. */
static GStrv list_events(const char *root, const char *pmu)
{
    g_auto(GStrv) files = kernel_folder_list("%s/%s/events", root, pmu);
    g_autoptr(GStrvBuilder) events = g_strv_builder_new();
    for (char **file = files; *file; file++)
        if (!strchr(*file, '.'))
            g_strv_builder_add(events, *file);
    return g_strv_builder_end(events);
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name)
{
    if (g_ascii_strcasecmp(name, "config") == 0)
        return &attr->config;
    if (g_ascii_strcasecmp(name, "config1") == 0)
        return &attr->config1;
    return g_ascii_strcasecmp(name, "config2") == 0 ? &attr->config2 : NULL;
}

/* "0-7,32-35" as a mask; 0 when malformed. */
static uint64_t parse_bit_ranges(const char *text)
{
    uint64_t mask = 0;
    g_auto(GStrv) ranges = g_strsplit(text, ",", -1);
    for (char **range = ranges; *range; range++) {
        char *end = NULL;
        uint64_t first = g_ascii_strtoull(*range, &end, 10);
        uint64_t last = *end == '-' ? g_ascii_strtoull(end + 1, &end, 10) : first;
        if (*end || first > last || last >= CONFIG_BITS)
            return 0;
        mask |= (UINT64_MAX << first) & (UINT64_MAX >> (CONFIG_BITS - 1 - last));
    }
    return mask;
}

/* A field's format, such as "config:0-7,32-35", says over which bits its value is spread. */
static bool set_field(struct encoding *encoding, const char *field, uint64_t value, GError **error)
{
    g_autofree char *format = kernel_file_read("%s/%s/format/%s", encoding->root, encoding->pmu, field);
    g_auto(GStrv) parts = g_strsplit(format ? format : "", ":", 2);
    __u64 *word = g_strv_length(parts) == 2 ? config_word(encoding->attr, parts[0]) : NULL;
    uint64_t mask = word ? parse_bit_ranges(parts[1]) : 0;
    if (!mask)
        return fail(error, "the layout of '%s' is not supported.\nSet config, config1 or config2 directly.",
                    field);
    *word &= ~mask;
    for (int bit = 0; bit < CONFIG_BITS; bit++) {
        if (mask >> bit & 1) {
            *word |= (value & 1) << bit;
            value >>= 1;
        }
    }
    if (value)
        return fail(error, "the value of '%s' is too large.\nGive one of at most %d bits.", field,
                    __builtin_popcountll(mask));
    return true;
}

static bool fail_unknown_term(const struct encoding *encoding, const char *term, GError **error)
{
    g_autofree char *event =
        text_nearest(term, (const char *const *)encoding->events, g_strv_length(encoding->events));
    g_autofree char *field =
        text_nearest(term, (const char *const *)encoding->fields, g_strv_length(encoding->fields));
    if (event || field)
        return fail(error, "%s has no event or field '%s'.\nDid you mean %s?", encoding->pmu, term,
                    event ? event : field);
    return fail(error, "%s has no event or field '%s'.\nSee --list-events, and %s/%s/format.", encoding->pmu,
                term, encoding->root, encoding->pmu);
}

static bool parse_value(const char *text, uint64_t *value)
{
    bool is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    return g_ascii_string_to_unsigned(is_hex ? text + 2 : text, is_hex ? 16 : 10, 0, UINT64_MAX, value, NULL);
}

static bool apply_setting(struct encoding *encoding, const char *setting, GError **error)
{
    g_autofree char *name = g_strstrip(g_strndup(setting, strcspn(setting, "=")));
    g_autofree char *text = g_strstrip(g_strdup(strchr(setting, '=') ? strchr(setting, '=') + 1 : "1"));
    const char *field = find_name(encoding->fields, name);
    __u64 *word = config_word(encoding->attr, name);
    if (!field && !word)
        return fail_unknown_term(encoding, name, error);
    if (field && strcmp(text, "?") == 0) {
        g_ptr_array_add(encoding->unset, (char *)field);
        return true;
    }
    uint64_t value = 0;
    if (!parse_value(text, &value))
        return fail(error, "'%s' is not a value for '%s'.\nGive a number such as 60 or 0x3c.", text, name);
    if (!field) {
        *word = value;
        return true;
    }
    g_ptr_array_remove(encoding->unset, (char *)field);
    return set_field(encoding, field, value, error);
}

static bool apply_event(struct encoding *encoding, const char *event, GError **error)
{
    g_autofree char *text = kernel_file_read("%s/%s/events/%s", encoding->root, encoding->pmu, event);
    if (!text)
        return fail(error, "%s/%s/events/%s is not readable.%s", encoding->root, encoding->pmu, event,
                    HINT("\n", "run with sudo", "check its permissions"));
    g_auto(GStrv) settings = g_strsplit(text, ",", -1);
    for (char **setting = settings; *setting; setting++)
        if (!g_str_has_prefix(*setting, "period=") && !apply_setting(encoding, *setting, error))
            return false;
    return true;
}

/* Events go first, so that the user's settings override theirs in any order. */
static bool apply_terms(struct encoding *encoding, GStrv terms, GError **error)
{
    for (char **term = terms; *term; term++) {
        const char *event = find_name(encoding->events, g_strstrip(*term));
        if (event && !apply_event(encoding, event, error))
            return false;
    }
    for (char **term = terms; *term; term++)
        if (!find_name(encoding->events, *term) && !apply_setting(encoding, *term, error))
            return false;
    if (encoding->unset->len > 0)
        return fail(error, "it needs a parameter.\nAdd %s=VALUE.", (const char *)encoding->unset->pdata[0]);
    return true;
}

bool pmu_encode(const char *root, const char *pmu, const char *terms, struct perf_event_attr *attr,
                GError **error)
{
    g_auto(GStrv) pmus = kernel_folder_list("%s", root);
    const char *found = find_name(pmus, pmu);
    g_autofree char *type_text = found ? kernel_file_read("%s/%s/type", root, found) : NULL;
    uint64_t type = 0;
    if (!type_text || !parse_value(type_text, &type)) {
        g_autofree char *nearest = text_nearest(pmu, (const char *const *)pmus, g_strv_length(pmus));
        if (nearest)
            return fail(error, "this machine has no PMU '%s'.\nDid you mean %s? See --list-events.", pmu,
                        nearest);
        return fail(error, "this machine has no PMU '%s'.\nSee --list-events.", pmu);
    }
    attr->type = (uint32_t)type;

    g_auto(GStrv) events = list_events(root, found);
    g_auto(GStrv) fields = kernel_folder_list("%s/%s/format", root, found);
    g_auto(GStrv) term_list = g_strsplit(terms, ",", -1);
    g_autoptr(GPtrArray) unset = g_ptr_array_new();
    struct encoding encoding = {root, found, events, fields, unset, attr};
    return apply_terms(&encoding, term_list, error);
}

bool pmu_has_event(const char *root, const char *pmu, const char *event)
{
    g_auto(GStrv) pmus = kernel_folder_list("%s", root);
    const char *found = find_name(pmus, pmu);
    g_auto(GStrv) events = found ? list_events(root, found) : NULL;
    return events && find_name(events, event);
}

char *pmu_find_by_event(const char *root, const char *event)
{
    g_auto(GStrv) pmus = kernel_folder_list("%s", root);
    for (char **pmu = pmus; *pmu; pmu++) {
        g_auto(GStrv) events = list_events(root, *pmu);
        if (find_name(events, event))
            return g_strdup(*pmu);
    }
    return NULL;
}

void pmu_add_names(const char *root, GPtrArray *names)
{
    g_auto(GStrv) pmus = kernel_folder_list("%s", root);
    for (char **pmu = pmus; *pmu; pmu++) {
        g_auto(GStrv) events = list_events(root, *pmu);
        for (char **event = events; *event; event++)
            g_ptr_array_add(names, g_strdup_printf("%s/%s/", *pmu, *event));
    }
}

static bool is_box_of(const char *box, const char *unit)
{
    size_t length = strlen(unit);
    if (g_str_has_prefix(box, UNCORE_PREFIX) && g_ascii_strncasecmp(box, unit, length) != 0)
        box += strlen(UNCORE_PREFIX);
    if (g_ascii_strncasecmp(box, unit, length) != 0)
        return false;
    const char *number = box + length + (box[length] == '_');
    return number[strspn(number, "0123456789")] == '\0';
}

GStrv pmu_find_boxes(const char *root, const char *pmu)
{
    g_auto(GStrv) pmus = kernel_folder_list("%s", root);
    const char *exact = find_name(pmus, pmu);
    g_autofree char *pattern = g_ascii_strdown(pmu, -1);
    g_autoptr(GStrvBuilder) boxes = g_strv_builder_new();
    for (char **box = pmus; *box; box++)
        if (exact ? *box == exact : is_box_of(*box, pmu) || g_pattern_match_simple(pattern, *box))
            g_strv_builder_add(boxes, *box);
    return g_strv_builder_end(boxes);
}

static void add_event_traits(const char *root, const char *pmu, const char *name, struct pmu_traits *traits)
{
    g_auto(GStrv) events = list_events(root, pmu);
    g_auto(GStrv) terms = g_strsplit_set(name, "/,:", -1);
    for (char **term = terms; *term; term++) {
        const char *event = find_name(events, g_strstrip(*term));
        if (!event)
            continue;
        g_autofree char *scale = kernel_file_read("%s/%s/events/%s.scale", root, pmu, event);
        traits->scale = scale ? g_ascii_strtod(scale, NULL) : 0;
        traits->unit = kernel_file_read("%s/%s/events/%s.unit", root, pmu, event);
        return;
    }
}

struct pmu_traits pmu_traits(const char *root, const char *name, unsigned type)
{
    struct pmu_traits traits = {0};
    g_auto(GStrv) pmus = kernel_folder_list("%s", root);
    for (char **pmu = pmus; *pmu; pmu++) {
        g_autofree char *text = kernel_file_read("%s/%s/type", root, *pmu);
        uint64_t own_type = 0;
        if (!text || !parse_value(text, &own_type) || own_type != type)
            continue;
        traits.cpus = kernel_file_read("%s/%s/cpus", root, *pmu);
        if (!traits.cpus) {
            traits.cpus = kernel_file_read("%s/%s/cpumask", root, *pmu);
            traits.is_uncore = traits.cpus;
        } else if (type == PERF_TYPE_RAW && !strchr(name, '/')) {
            /* That type is also the big cores' own, but a raw code is meant for all. */
            g_clear_pointer(&traits.cpus, g_free);
        }
        add_event_traits(root, *pmu, name, &traits);
        break;
    }
    return traits;
}
