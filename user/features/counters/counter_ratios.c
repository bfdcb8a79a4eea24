#include "features/counters/counter_ratios.h"

#include <stdint.h>
#include <string.h>

#include "perf/generic_events.h"

#define CACHE_MISS_BIT ((uint64_t)PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

struct counter_meaning {
    bool is_generic;
    struct perf_event_attr attr;
    char base[64];
    char variant[64];
};

static const struct {
    const char *stem;
    bool is_percent;
    enum perf_hw_id numerator;
    enum perf_hw_id denominator;
} hardware_ratios[] = {
    {"ipc", false, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES},
    {"cache_miss", true, PERF_COUNT_HW_CACHE_MISSES, PERF_COUNT_HW_CACHE_REFERENCES},
    {"branch_miss", true, PERF_COUNT_HW_BRANCH_MISSES, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
};

/* `event:modifiers` or `pmu/event/modifiers`. */
static struct counter_meaning interpret(const char *name)
{
    struct counter_meaning meaning = {0};
    g_autofree char *lower = g_ascii_strdown(name, -1);
    g_auto(GStrv) words = g_strsplit_set(lower, "/:", -1);
    guint base = strchr(name, '/') ? 1 : 0;
    for (guint i = 0; words[i]; i++) {
        if (i == base) {
            g_strlcpy(meaning.base, words[i], sizeof meaning.base);
        } else if (*words[i]) {
            g_strlcat(meaning.variant, "_", sizeof meaning.variant);
            g_strlcat(meaning.variant, words[i], sizeof meaning.variant);
        }
    }
    meaning.is_generic = generic_event_find(meaning.base, &meaning.attr);
    return meaning;
}

/* Without a name, the two make no ratio. */
static struct counter_ratio relate(const struct counter_meaning *top, const struct counter_meaning *bottom)
{
    if (!bottom->is_generic || top->attr.type != bottom->attr.type ||
        strcmp(top->variant, bottom->variant) != 0)
        return (struct counter_ratio){0};
    if (top->attr.type == PERF_TYPE_HW_CACHE && top->attr.config == bottom->attr.config + CACHE_MISS_BIT) {
        int length = (int)(strlen(top->base) - (g_str_has_suffix(top->base, "misses") ? strlen("es") : 0));
        char *name = g_strdup_printf("%.*s%s_pct", length, top->base, top->variant);
        return (struct counter_ratio){.name = g_strdelimit(name, "-", '_'), .is_percent = true};
    }
    for (size_t i = 0; top->attr.type == PERF_TYPE_HARDWARE && i < G_N_ELEMENTS(hardware_ratios); i++) {
        bool is_percent = hardware_ratios[i].is_percent;
        if (top->attr.config == hardware_ratios[i].numerator &&
            bottom->attr.config == hardware_ratios[i].denominator)
            return (struct counter_ratio){
                .name = g_strconcat(hardware_ratios[i].stem, top->variant, is_percent ? "_pct" : "", NULL),
                .is_percent = is_percent};
    }
    return (struct counter_ratio){0};
}

static void clear_ratio(void *ratio)
{
    g_free(((struct counter_ratio *)ratio)->name);
}

GArray *counter_ratios_find(const char *const *names, guint count)
{
    GArray *ratios = g_array_new(FALSE, FALSE, sizeof(struct counter_ratio));
    g_array_set_clear_func(ratios, clear_ratio);
    struct counter_meaning *meanings = g_new(struct counter_meaning, count + 1);
    for (guint i = 0; i < count; i++)
        meanings[i] = interpret(names[i]);
    for (guint top = 0; top < count; top++) {
        for (guint bottom = 0; meanings[top].is_generic && bottom < count; bottom++) {
            struct counter_ratio ratio = relate(&meanings[top], &meanings[bottom]);
            if (!ratio.name)
                continue;
            ratio.numerator = top;
            ratio.denominator = bottom;
            g_array_append_val(ratios, ratio);
            break;
        }
    }
    g_free(meanings);
    return ratios;
}
