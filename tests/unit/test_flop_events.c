/* The floating-point events of every processor model, against libpfm4 and the kernel's pmu-events tables. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/events.h"
#include "perf/flop_events.h"
#include "perf/vendor_events.h"

#define WITHOUT_AVX512 "3c7*1 4c7*2 18c7*4 20c7*8"
#define WITH_AVX512 "3c7*1 4c7*2 18c7*4 60c7*8 80c7*16"

/* The raw code and the weight of each of the model's events. */
static void assert_events(const struct flop_model *model, const char *expected)
{
    g_auto(GStrv) names = flop_model_events(model);
    struct flop_term terms[8];
    g_autoptr(GString) missing = g_string_new(NULL);
    flop_terms_find((const char *const *)names, g_strv_length(names), !flop_model_lacks_avx512(model), terms,
                    missing);
    assert_string_equal(missing->str, "");
    g_autoptr(GString) found = g_string_new(NULL);
    for (guint i = 0; names[i]; i++) {
        struct perf_event_attr attr = {0};
        assert_true(flop_model_encode(model, names[i], &attr));
        assert_int_equal(attr.type, PERF_TYPE_RAW);
        g_string_append_printf(found, "%s%llx*%u", i ? " " : "", attr.config, terms[i].weight);
    }
    assert_string_equal(found->str, expected);
}

static void each_generation_has_the_kernels_encodings(void **state G_GNUC_UNUSED)
{
    static const struct {
        struct processor processor;
        const char *events;
    } cases[] = {
        {{VENDOR_INTEL, 6, 0x3f}, ""},             /* Haswell */
        {{VENDOR_INTEL, 6, 0x4f}, WITHOUT_AVX512}, /* Broadwell */
        {{VENDOR_INTEL, 6, 0x9e}, WITHOUT_AVX512}, /* Coffee Lake */
        {{VENDOR_INTEL, 6, 0x55}, WITH_AVX512},    /* Skylake and Cascade Lake */
        {{VENDOR_INTEL, 6, 0x6a}, WITH_AVX512},    /* Ice Lake */
        {{VENDOR_INTEL, 6, 0x8f}, WITH_AVX512},    /* Sapphire Rapids */
        {{VENDOR_INTEL, 6, 0xcf}, WITH_AVX512},    /* Emerald Rapids */
        {{VENDOR_INTEL, 6, 0xad}, WITH_AVX512},    /* Granite Rapids */
        {{VENDOR_INTEL, 6, 0xaf}, "3c8*1"},        /* Sierra Forest */
        {{VENDOR_INTEL, 6, 0xdd}, "3c8*1"},        /* Clearwater Forest */
        {{VENDOR_INTEL, 6, 0x97}, ""},             /* Alder Lake, a hybrid */
        {{VENDOR_AMD, 0x17, 0x01}, "ff03*1"},      /* Naples */
        {{VENDOR_AMD, 0x17, 0x31}, "f03*1"},       /* Rome */
        {{VENDOR_AMD, 0x19, 0x01}, "f03*1"},       /* Milan */
        {{VENDOR_AMD, 0x19, 0x11}, "1f03*1"},      /* Genoa */
        {{VENDOR_AMD, 0x19, 0xa0}, "1f03*1"},      /* Bergamo */
        {{VENDOR_AMD, 0x1a, 0x02}, "f03*1"},       /* Turin */
        {{VENDOR_AMD, 0x1a, 0x50}, "f03*1"},       /* Zen 6 */
        {{VENDOR_OTHER, 6, 0x55}, ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_events(flop_model_find(cases[i].processor), cases[i].events);
}

/* libpfm4 encodes each unit mask by itself. */
static uint64_t libpfm_config(const char *name)
{
    if (g_str_equal(name, "RETIRED_SSE_AVX_OPERATIONS:ANY"))
        name = "RETIRED_SSE_AVX_OPERATIONS:SP_ADD_SUB_FLOPS:SP_MULT_FLOPS:SP_DIV_FLOPS:SP_MULT_ADD_FLOPS"
               ":DP_ADD_SUB_FLOPS:DP_MULT_FLOPS:DP_DIV_FLOPS:DP_MULT_ADD_FLOPS";
    g_auto(GStrv) words = g_strsplit(name, ":", -1);
    uint64_t config = 0;
    for (char **mask = words + 1; *mask; mask++) {
        g_autofree char *single = g_strconcat(words[0], ":", *mask, NULL);
        struct perf_event_attr attr = {0};
        if (!vendor_event_find(single, &attr))
            return 0;
        config |= attr.config;
    }
    return config;
}

static int count_agreeing_events(const char *pmu)
{
    setenv("LIBPFM_FORCE_PMU", pmu, 1);
    g_auto(GStrv) names = flop_model_events(flop_model_of_this_cpu());
    int count = 0;
    for (char **name = names; *name; name++) {
        struct event event;
        count += event_parse(*name, &event, NULL) && event.attr.config == libpfm_config(*name);
        event_clear(&event);
    }
    return count;
}

static void every_model_of_libpfm_agrees(void **state G_GNUC_UNUSED)
{
#ifndef __x86_64__
    print_message("libpfm4 has the x86 models only on x86\n");
    skip();
#endif
    static const struct {
        const char *name;
        int events;
    } pmus[] = {{"bdw", 4},
                {"bdw_ep", 4},
                {"skl", 4},
                {"skx", 5},
                {"clx", 5},
                {"icl", 5},
                {"icx", 5},
                {"spr", 5},
                {"amd64_fam17h_zen1", 1},
                {"amd64_fam17h_zen2", 1},
                {"amd64_fam19h_zen3", 1},
                {"amd64_fam19h_zen4", 1}};
    /* libpfm4 keeps to the first model that a process has chosen. */
    for (size_t i = 0; i < G_N_ELEMENTS(pmus); i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(count_agreeing_events(pmus[i].name));
        int status = 0;
        assert_int_equal(waitpid(child, &status, 0), child);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != pmus[i].events)
            fail_msg("%s: %d of %d events agree", pmus[i].name, WEXITSTATUS(status), pmus[i].events);
    }
}

static void assert_weights(const char *list, bool has_avx512, const char *weights, const char *lacking)
{
    g_auto(GStrv) names = g_strsplit(list, " ", -1);
    struct flop_term terms[8];
    g_autoptr(GString) missing = g_string_new(NULL);
    flop_terms_find((const char *const *)names, g_strv_length(names), has_avx512, terms, missing);
    g_autoptr(GString) found = g_string_new(NULL);
    for (guint i = 0; names[i]; i++)
        g_string_append_printf(found, "%s%u", i ? " " : "", terms[i].weight);
    assert_string_equal(found->str, weights);
    assert_string_equal(missing->str, lacking);
}

static void no_operation_is_missed_or_counted_twice(void **state G_GNUC_UNUSED)
{
    const char *narrow =
        "FP_ARITH:SCALAR_DOUBLE FP_ARITH:SCALAR FP_ARITH:128B_PACKED_DOUBLE:u FP_ARITH:4_FLOPS "
        "skx::fp_arith_inst_retired.256b_packed_single cycles";
    assert_weights(narrow, false, "0 1 2 4 8 0", "");
    assert_weights(narrow, true, "0 0 0 0 0 0", "512B_PACKED_DOUBLE, 512B_PACKED_SINGLE");
    assert_weights("FP_ARITH:SCALAR_DOUBLE:128B_PACKED_DOUBLE FP_ARITH  :", true, "0 0 0 0", "");
    assert_weights("RETIRED_SSE_AVX_FLOPS:MAC_FLOPS RETIRED_SSE_AVX_FLOPS", true, "0 1", "");
    assert_weights("RETIRED_SSE_AVX_FLOPS:MAC_FLOPS:MULT_FLOPS", true, "0", "ADD_SUB_FLOPS, DIV_FLOPS");
    assert_weights("RETIRED_SSE_AVX_FLOPS:ANY:k", true, "0", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_generation_has_the_kernels_encodings),
        cmocka_unit_test(every_model_of_libpfm_agrees),
        cmocka_unit_test(no_operation_is_missed_or_counted_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
