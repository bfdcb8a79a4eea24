#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "perf/events.h"
#include "perf/pmu.h"

#define PMUS SOURCE_DIR "/tests/fixtures/pmus"

static struct perf_event_attr parse(const char *text)
{
    struct event event;
    g_autoptr(GError) error = NULL;
    if (!event_parse_below(PMUS, text, &event, &error))
        fail_msg("%s", error->message);
    struct perf_event_attr attr = event.attr;
    event_clear(&event);
    return attr;
}

static void assert_encodes(const char *text, uint32_t type, uint64_t config)
{
    struct perf_event_attr attr = parse(text);
    assert_int_equal(attr.type, type);
    assert_int_equal(attr.config, config);
}

static void assert_says(const GError *error, const char *phrase)
{
    if (!strstr(error->message, phrase))
        fail_msg("'%s' lacks '%s'", error->message, phrase);
}

static void assert_refused(const char *text, const char *phrase)
{
    struct event event;
    g_autoptr(GError) error = NULL;
    assert_false(event_parse_below(PMUS, text, &event, &error));
    assert_says(error, phrase);
}

static void generic_names_and_aliases_match_in_any_case(void **state G_GNUC_UNUSED)
{
    assert_encodes(" CPU-Cycles ", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    assert_encodes("branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES);
    assert_encodes("cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
    assert_encodes("L1-dcache-load-misses", PERF_TYPE_HW_CACHE, 0x10000);
    assert_encodes("llc-stores", PERF_TYPE_HW_CACHE, 0x102);
    assert_encodes("dTLB-misses", PERF_TYPE_HW_CACHE, 0x10003);
    assert_encodes("branch-load-misses", PERF_TYPE_HW_CACHE, 0x10005);
    assert_encodes("r01C2", PERF_TYPE_RAW, 0x1c2);
}

static void modifiers_choose_the_mode_and_precision(void **state G_GNUC_UNUSED)
{
    struct perf_event_attr attr = parse("cycles:upp");
    assert_true(attr.exclude_kernel && !attr.exclude_user && attr.precise_ip == 2);
    attr = parse("cpu/mem-loads/k");
    assert_true(!attr.exclude_kernel && attr.exclude_user && attr.precise_ip == 0);
    attr = parse("cpu:mem-loads:u:k");
    assert_true(!attr.exclude_kernel && !attr.exclude_user && attr.config == 0x1cd);
    assert_refused("cycles:z", "':z' is not a modifier");
}

static void pmu_events_follow_the_formats_in_sysfs(void **state G_GNUC_UNUSED)
{
    assert_encodes("cpu/event=0x1c2,umask=3,inv/", 4, 0x1008003c2);
    assert_encodes("POWER/Energy-Pkg/", 23, 2);
    assert_encodes("power:energy-pkg", 23, 2);
    assert_encodes("energy-pkg", 23, 2);
    assert_encodes("power/config=0x77/", 23, 0x77);
    assert_encodes("hv_24x7/offset=0xffffffffffffffff/", 9, UINT64_MAX);
    assert_int_equal(parse("cpu/mem-loads/").config1, 3);
    assert_int_equal(parse("cpu/ldlat=28,mem-loads/").config1, 28);
    assert_int_equal(parse("hv_24x7/core_cycles,core=5/").config2, 5 << 16);
}

static void faulty_pmu_events_say_what_is_wrong(void **state G_GNUC_UNUSED)
{
    assert_refused("cpu/umask=256/", "at most 8 bits");
    assert_refused("cpu/umask=x/", "not a value");
    assert_refused("cpu/future=1/", "not supported");
    assert_refused("cpu/mem-lods/", "Did you mean mem-loads?");
    assert_refused("powr/energy-pkg/", "Did you mean power?");
    assert_refused("hv_24x7/CORE_CYCLES/", "Add core=VALUE");
    assert_refused("cpu//", "not of the form");
    assert_refused("../cpu/", "no PMU");
}

static void unit_files_are_not_events(void **state G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    pmu_add_names(PMUS, names);
    assert_int_equal(names->len, 3);
    assert_string_equal(names->pdata[2], "power/energy-pkg/");
}

static void vendor_names_and_misspellings(void **state G_GNUC_UNUSED)
{
    assert_encodes("BR_MISP_RETIRED:ALL_BRANCHES", PERF_TYPE_RAW, 0xc5);
    assert_refused("cylces", "Did you mean cycles?");
    assert_refused("", "not known");
}

static void failures_name_their_remedy(void **state G_GNUC_UNUSED)
{
    struct event event;
    assert_true(event_parse("task-clock", &event, NULL));
    assert_true(event_counts_time(&event));
    event.attr.freq = true;
    event.attr.sample_freq = event_max_sample_rate() + 1;
    const struct {
        int error_number;
        const char *phrase;
    } cases[] = {{EINVAL, "perf_event_max_sample_rate"}, {EACCES, "CAP_PERFMON"}, {EMFILE, "ulimit -n"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_false(event_explain_failure(&event, cases[i].error_number, &error));
        assert_says(error, cases[i].phrase);
    }
    event_clear(&event);
}

int main(void)
{
    setenv("LIBPFM_FORCE_PMU", "skl", 1); /* the same vendor events on every machine */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generic_names_and_aliases_match_in_any_case),
        cmocka_unit_test(modifiers_choose_the_mode_and_precision),
        cmocka_unit_test(pmu_events_follow_the_formats_in_sysfs),
        cmocka_unit_test(faulty_pmu_events_say_what_is_wrong),
        cmocka_unit_test(unit_files_are_not_events),
        cmocka_unit_test(vendor_names_and_misspellings),
        cmocka_unit_test(failures_name_their_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
