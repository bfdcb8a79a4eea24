#include "perf/flop_events.h"

#include <string.h>

enum {
    UMASK_SHIFT = 8,
    UMASK_BITS = 8,
    WITHOUT_AVX512 = 0x3f,
    WITH_AVX512 = 0xff,
};

struct unit_mask {
    const char *name;
    unsigned bits;
    unsigned weight;
};

struct flop_event {
    const char *names[3]; /* the first is the one that we record */
    unsigned code;
    const struct unit_mask *masks; /* those of one bit come first, and equal weights are neighbours */
    unsigned all_bits;
    const char *whole; /* the mask that counts everything, which is also the default; NULL for none */
};

/* Intel's big cores count instructions by their width, and a fused multiply-add twice. */
static const struct unit_mask widths[] = {
    {"SCALAR_DOUBLE", 0x01, 1},
    {"SCALAR_SINGLE", 0x02, 1},
    {"128B_PACKED_DOUBLE", 0x04, 2},
    {"128B_PACKED_SINGLE", 0x08, 4},
    {"256B_PACKED_DOUBLE", 0x10, 4},
    {"256B_PACKED_SINGLE", 0x20, 8},
    {"512B_PACKED_DOUBLE", 0x40, 8},
    {"512B_PACKED_SINGLE", 0x80, 16},
    {"SCALAR", 0x03, 1},
    {"4_FLOPS", 0x18, 4},
    {"8_FLOPS", 0x60, 8},
    {0},
};

/* The others count operations. */
static const struct unit_mask precisions[] = {{"FP64", 0x1, 1}, {"FP32", 0x2, 1}, {"ALL", 0x3, 1}, {0}};
static const struct unit_mask operations[] = {{"ADD_SUB_FLOPS", 0x1, 1},
                                              {"MULT_FLOPS", 0x2, 1},
                                              {"DIV_FLOPS", 0x4, 1},
                                              {"MAC_FLOPS", 0x8, 1},
                                              {"ANY", 0xf, 1},
                                              {"ALL", 0xf, 1},
                                              {0}};
static const struct unit_mask zen1_operations[] = {
    {"SP_ADD_SUB_FLOPS", 0x01, 1},
    {"SP_MULT_FLOPS", 0x02, 1},
    {"SP_DIV_FLOPS", 0x04, 1},
    {"SP_MULT_ADD_FLOPS", 0x08, 1},
    {"DP_ADD_SUB_FLOPS", 0x10, 1},
    {"DP_MULT_FLOPS", 0x20, 1},
    {"DP_DIV_FLOPS", 0x40, 1},
    {"DP_MULT_ADD_FLOPS", 0x80, 1},
    {"ANY", 0xff, 1},
    {0},
};

enum flop_family {
    INTEL_CORE,
    INTEL_ATOM,
    AMD_ZEN1,
    AMD_ZEN,
};

static const struct flop_event events[FLOP_FAMILIES] = {
    [INTEL_CORE] = {{"FP_ARITH_INST_RETIRED", "FP_ARITH"}, 0xc7, widths, WITH_AVX512, NULL},
    [INTEL_ATOM] = {{"FP_FLOPS_RETIRED"}, 0xc8, precisions, 0x3, "ALL"},
    [AMD_ZEN1] = {{"RETIRED_SSE_AVX_OPERATIONS"}, 0x03, zen1_operations, 0xff, "ANY"},
    [AMD_ZEN] = {{"RETIRED_SSE_AVX_FLOPS", "FP_RET_SSE_AVX_OPS"}, 0x03, operations, 0xf, "ANY"},
};

struct flop_model {
    const char *libpfm_names; /* each between spaces */
    enum processor_vendor vendor;
    unsigned cpu_family;
    const char *models; /* in hexadecimal; x is any digit */
    enum flop_family family;
    unsigned umask; /* of all operations */
};

/*
 * The first row that matches. Haswell has no such event, and those of Sandy and Ivy Bridge also count
 * operations that are replayed. On Intel's hybrid processors, the events cover only one kind of core.
 */
static const struct flop_model models[] = {
    {" bdw bdw_ep ", VENDOR_INTEL, 6, "3d 47 4f 56", INTEL_CORE, WITHOUT_AVX512},
    {" skl ", VENDOR_INTEL, 6, "4e 5e 8e 9e a5 a6", INTEL_CORE, WITHOUT_AVX512},
    {" skx clx ", VENDOR_INTEL, 6, "55", INTEL_CORE, WITH_AVX512},
    /* Ice Lake, Tiger Lake and Rocket Lake */
    {" icl icx ", VENDOR_INTEL, 6, "6a 6c 7d 7e 8c 8d a7", INTEL_CORE, WITH_AVX512},
    /* Sapphire, Emerald and Granite Rapids */
    {" spr emr gnr ", VENDOR_INTEL, 6, "8f cf ad ae", INTEL_CORE, WITH_AVX512},
    /* Sierra Forest and Clearwater Forest */
    {"", VENDOR_INTEL, 6, "af dd", INTEL_ATOM, 0x3},
    {" amd64_fam17h amd64_fam17h_zen1 ", VENDOR_AMD, 0x17, "0x 1x 2x", AMD_ZEN1, 0xff},
    {" amd64_fam17h_zen2 ", VENDOR_AMD, 0x17, "xx", AMD_ZEN, 0x0f},
    {" amd64_fam19h_zen3 ", VENDOR_AMD, 0x19, "0x 2x 4x 5x", AMD_ZEN, 0x0f},
    {" amd64_fam19h_zen4 ", VENDOR_AMD, 0x19, "xx", AMD_ZEN, 0x1f},
    /* From Zen 5 on, the upper bits choose one data type. */
    {" amd64_fam1ah_zen5 amd64_fam1ah_zen6 ", VENDOR_AMD, 0x1a, "xx", AMD_ZEN, 0x0f},
};

static bool lists_model(const char *list, unsigned model)
{
    g_autofree char *digits = g_strdup_printf("%02x", model);
    g_auto(GStrv) patterns = g_strsplit(list, " ", -1);
    for (char **pattern = patterns; *pattern; pattern++)
        if (g_pattern_match_simple(g_strdelimit(*pattern, "x", '?'), digits))
            return true;
    return false;
}

const struct flop_model *flop_model_find(struct processor processor)
{
    for (const struct flop_model *model = models; model < models + G_N_ELEMENTS(models); model++)
        if (model->vendor == processor.vendor && model->cpu_family == processor.family &&
            lists_model(model->models, processor.model))
            return model;
    return NULL;
}

const struct flop_model *flop_model_of_this_cpu(void)
{
    const char *forced = g_getenv("LIBPFM_FORCE_PMU");
    if (!forced)
        return flop_model_find(processor_of_this_machine());
    g_autofree char *lower = g_ascii_strdown(forced, (gssize)strcspn(forced, ","));
    g_autofree char *padded = g_strconcat(" ", lower, " ", NULL);
    for (const struct flop_model *model = models; model < models + G_N_ELEMENTS(models); model++)
        if (strstr(model->libpfm_names, padded))
            return model;
    return NULL;
}

bool flop_model_lacks_avx512(const struct flop_model *model)
{
    return model && model->family == INTEL_CORE && model->umask == WITHOUT_AVX512;
}

static bool has_one_bit(const struct unit_mask *mask)
{
    return __builtin_popcount(mask->bits) == 1;
}

GStrv flop_model_events(const struct flop_model *model)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    const struct flop_event *event = model ? &events[model->family] : NULL;
    if (event && event->whole) {
        g_autofree char *name = g_strconcat(event->names[0], ":", event->whole, NULL);
        g_strv_builder_add(names, name);
    } else if (event) {
        /* Masks of one weight share a counter. */
        for (const struct unit_mask *mask = event->masks; has_one_bit(mask);) {
            g_autoptr(GString) name = g_string_new(event->names[0]);
            for (unsigned weight = mask->weight; mask->weight == weight; mask++)
                if (mask->bits & model->umask)
                    g_string_append_printf(name, ":%s", mask->name);
            if (strchr(name->str, ':'))
                g_strv_builder_add(names, name->str);
        }
    }
    return g_strv_builder_end(names);
}

/* What a name selects. Without bits, it is none of these events, or has a mask or modifier that is unknown.
 */
struct selection {
    unsigned family;
    unsigned bits;
    unsigned weight; /* 0 for a mix of widths */
};

static bool add_mask(struct selection *selection, const char *name)
{
    for (const struct unit_mask *mask = events[selection->family].masks; mask->name; mask++) {
        if (!g_str_equal(name, mask->name))
            continue;
        selection->weight = !selection->bits || selection->weight == mask->weight ? mask->weight : 0;
        selection->bits |= mask->bits;
        return true;
    }
    return false;
}

/* The kernel does no such arithmetic worth counting, so `:u` leaves nothing out, and `:k` all of it. */
static struct selection select_masks(const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    g_auto(GStrv) words = g_strsplit_set(upper, ":.", -1);
    struct selection selection = {0};
    while (words[0] && selection.family < FLOP_FAMILIES &&
           !g_strv_contains(events[selection.family].names, words[0]))
        selection.family++;
    if (!words[0] || selection.family == FLOP_FAMILIES)
        return (struct selection){0};
    bool user = false, kernel = false;
    for (char **word = words + 1; *word; word++) {
        if (!(*word)[strspn(*word, "UKP")]) {
            user |= strchr(*word, 'U') != NULL;
            kernel |= strchr(*word, 'K') != NULL;
        } else if (!add_mask(&selection, *word)) {
            return (struct selection){0};
        }
    }
    if (!selection.bits && events[selection.family].whole)
        add_mask(&selection, events[selection.family].whole);
    return kernel && !user ? (struct selection){0} : selection;
}

bool flop_model_encode(const struct flop_model *model, const char *name, struct perf_event_attr *attr)
{
    struct selection selection = select_masks(name);
    if (!model || !selection.bits || selection.family != model->family)
        return false;
    const struct flop_event *event = &events[model->family];
    unsigned umask = event->whole && selection.bits == event->all_bits ? model->umask : selection.bits;
    if (umask & ~model->umask)
        return false;
    attr->type = PERF_TYPE_RAW;
    attr->config = umask << UMASK_SHIFT | event->code;
    return true;
}

static void list_masks(const struct flop_event *event, unsigned bits, GString *list)
{
    for (const struct unit_mask *mask = event->masks; has_one_bit(mask); mask++)
        if (mask->bits & bits)
            g_string_append_printf(list, "%s%s", list->len ? ", " : "", mask->name);
}

void flop_terms_find(const char *const *names, guint count, bool has_avx512, struct flop_term *terms,
                     GString *missing)
{
    g_autofree struct selection *selections = g_new(struct selection, count + 1);
    for (guint i = 0; i < count; i++) {
        const char *model_end = strstr(names[i], "::");
        selections[i] = select_masks(model_end ? model_end + strlen("::") : names[i]);
        terms[i] = (struct flop_term){.family = selections[i].family};
    }
    /* Where events overlap, the one with more masks counts. */
    unsigned covered[FLOP_FAMILIES] = {0};
    for (int mask_count = UMASK_BITS; mask_count > 0; mask_count--) {
        for (guint i = 0; i < count; i++) {
            const struct selection *selection = &selections[i];
            if (selection->weight && __builtin_popcount(selection->bits) == mask_count &&
                !(covered[selection->family] & selection->bits)) {
                covered[selection->family] |= selection->bits;
                terms[i].weight = selection->weight;
            }
        }
    }
    for (unsigned family = 0; family < FLOP_FAMILIES; family++) {
        unsigned needed = family == INTEL_CORE && !has_avx512 ? WITHOUT_AVX512 : events[family].all_bits;
        unsigned lacking = covered[family] ? needed & ~covered[family] : 0;
        list_masks(&events[family], lacking, missing);
        for (guint i = 0; lacking && i < count; i++)
            if (terms[i].family == family)
                terms[i].weight = 0;
    }
}
