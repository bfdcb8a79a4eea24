/* Real plans pass the recorder's checks, and none does once a single value in it is wrong. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "../fuzz/plan_requests.h"
#include "base/io.h"
#include "mpi_records.h"
#include "openmp_records.h"
#include "record/probes/binary_access.h"
#include "record/probes/dynamic_info.h"
#include "record/probes/plan_check.h"
#include "sandbox/packing.h"
#include "symbols/unwind/registers.h"

#define SEEDS BUILD_DIR "/fixtures/probes/seeds/"

#define PROBE(index) g_array_index(sample.plan->probes, struct planned_probe, index)
#define MARKER g_array_index(sample.plan->markers, struct planned_marker, 0)
#define LIBRARY (*(struct mpi_library *)(void *)sample.plan->facts->data)

#define REFUSES(place, value)                                                        \
    do {                                                                             \
        uint64_t right = (place);                                                    \
        (place) = (value);                                                           \
        assert_false(plan_is_valid(sample.plan, &sample.request, sample.file_size)); \
        (place) = right;                                                             \
        assert_true(plan_is_valid(sample.plan, &sample.request, sample.file_size));  \
    } while (0)

struct sample {
    GPtrArray *patterns;
    struct plan_request request;
    struct probe_plan *plan;
    uint64_t file_size;
};

static void sample_clear(struct sample *sample)
{
    plan_free(sample->plan);
    g_ptr_array_unref(sample->patterns);
    close(sample->request.file);
}

static struct sample sample_of(const char *path, unsigned kind)
{
    struct sample sample = {.patterns = g_ptr_array_new()};
    sample.request = request_of_kind(kind, open(path, O_RDONLY | O_CLOEXEC), sample.patterns);
    sample.file_size = (uint64_t)lseek(sample.request.file, 0, SEEK_END);
    sample.plan = plan_try(&sample.request, NULL);
    assert_non_null(sample.plan);
    return sample;
}

static void probes_stay_in_their_file_and_plan(G_GNUC_UNUSED void **state)
{
    struct sample sample = sample_of(SEEDS "plugin", ASKS_FOR_FUNCTIONS);
    assert_true(PROBE(0).cookie.actions & SITE_ENTERS);
    REFUSES(PROBE(0).offset, sample.file_size);
    REFUSES(PROBE(0).cookie.subject, sample.plan->function_count);
    REFUSES(PROBE(0).cookie.subject, SHARED_EXIT);
    REFUSES(PROBE(0).cookie.pid, 1);
    REFUSES(PROBE(0).cookie.generation, 1);
    REFUSES(PROBE(0).cookie.actions, 0);
    REFUSES(PROBE(0).cookie.actions, SITE_ENTERS | 0x80);
    REFUSES(PROBE(0).cookie.actions, SITE_ENTERS | SITE_HOOKS_RETURN);
    REFUSES(sample.plan->function_count, sample.plan->names->len + 1);
    REFUSES(sample.plan->failures->len, 0);
    REFUSES(sample.plan->facts->len, 1);
    sample_clear(&sample);
}

static void markers_name_real_registers_and_semaphores(G_GNUC_UNUSED void **state)
{
    struct sample sample = sample_of(SEEDS "markers", ASKS_FOR_MARKERS);
    assert_int_equal(sample.plan->names->len, 3);
    REFUSES(MARKER.offset, sample.file_size);
    REFUSES(MARKER.semaphore, sample.file_size + sample.file_size % 2);
    REFUSES(MARKER.semaphore, 1);
    REFUSES(MARKER.semaphore, UINT64_MAX - 1);
    REFUSES(MARKER.site.function, 3);
    REFUSES(MARKER.site.count, MARKER_ARGUMENTS_MAX + 1);
    REFUSES(MARKER.site.operands[0].base, REGISTER_WORDS);
    REFUSES(MARKER.site.operands[0].index, REGISTER_WORDS);
    REFUSES(MARKER.site.operands[0].scale, 4);
    REFUSES(MARKER.site.operands[0].shift, 64);
    REFUSES(MARKER.site.operands[MARKER_ARGUMENTS_MAX - 1].bytes, WORD_BYTES + 1);
    REFUSES(sample.plan->function_count, 1);
    sample_clear(&sample);
}

static void facts_of_mpi_are_those_of_a_known_library(G_GNUC_UNUSED void **state)
{
    const char *paths[] = {[ABI_OPEN_MPI] = SEEDS "gnu", [ABI_MPICH] = SEEDS "llvm"};
    for (unsigned abi = ABI_OPEN_MPI; abi <= ABI_MPICH; abi++) {
        struct sample sample = sample_of(paths[abi], ASKS_FOR_MPI);
        assert_int_equal(LIBRARY.abi, abi);
        assert_int_equal(LIBRARY.rank_offset, sizeof(long));
        REFUSES(LIBRARY.abi, ABI_MPICH + 1);
        REFUSES(LIBRARY.abi, ABI_UNKNOWN);
        REFUSES(LIBRARY.saw_init, 1);
        REFUSES(LIBRARY.rank_offset, UINT32_MAX);
        REFUSES(LIBRARY.world, 0xffffffff81000000);
        REFUSES(LIBRARY.comm_pool, 0xffffffff81000000);
        REFUSES(sample.plan->facts->len, sample.plan->facts->len - 1);
        sample_clear(&sample);
    }
}

static void sites_of_openmp_are_those_that_bpf_knows(G_GNUC_UNUSED void **state)
{
    struct sample sample = sample_of(SEEDS "gnu", ASKS_FOR_OPENMP);
    assert_int_equal(PROBE(0).cookie.condition, OPENMP_GNU_FORK);
    REFUSES(PROBE(0).cookie.condition, 0);
    REFUSES(PROBE(0).cookie.condition, OPENMP_INVOCATION_RETURNS + 1);
    REFUSES(PROBE(0).cookie.condition, OPENMP_WORKER_CALLS + REGISTER_WORDS);
    REFUSES(PROBE(0).cookie.subject, 1);
    REFUSES(*(uint8_t *)sample.plan->names->pdata[1], 'x');
    sample_clear(&sample);
}

static bool unpacks(const struct sample *sample, const void *data, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    struct probe_plan *plan = plan_unpack(bytes, &sample->request, TASK_PLAN, &(const char *){NULL});
    bool is_plan = plan;
    g_clear_pointer(&plan, plan_free);
    return is_plan;
}

static void an_answer_has_exactly_its_size(G_GNUC_UNUSED void **state)
{
    struct sample sample = sample_of(SEEDS "markers", ASKS_FOR_RETURN_PROBES);
    g_autoptr(GByteArray) packed = g_bytes_unref_to_array(plan_pack(sample.plan, ""));
    size_t whole = packed->len;
    pack_number(packed, 0);
    for (size_t size = 0; size <= packed->len; size++)
        assert_int_equal(unpacks(&sample, packed->data, size), size == whole);
    while (sample.plan->notices->len <= PLAN_NOTICES_MAX)
        g_ptr_array_add(sample.plan->notices, g_strdup("more"));
    g_autoptr(GBytes) wordy = plan_pack(sample.plan, "");
    assert_false(unpacks(&sample, g_bytes_get_data(wordy, NULL), g_bytes_get_size(wordy)));
    sample_clear(&sample);
}

static void folders_of_libraries_are_as_the_linker_was_told(G_GNUC_UNUSED void **state)
{
    int file = open(SEEDS "gnu", O_RDONLY | O_CLOEXEC);
    const struct dynamic_info *info = dynamic_info_read(file);
    close(file);
    assert_non_null(info);
    assert_int_equal(info->rpath->len, 0);
    assert_int_equal(info->runpath->len, 3);
    assert_true(g_str_has_suffix(info->runpath->pdata[0], "/fixtures/probes/seeds/lib"));
    assert_string_equal(info->runpath->pdata[1], ".");
    assert_string_equal(info->runpath->pdata[2], "/opt");
    assert_string_equal(info->needed->pdata[0], "libc.so.6");
}

static void a_binary_names_only_what_the_user_of_for_user_can_read(G_GNUC_UNUSED void **state)
{
    if (geteuid() != 0) {
        print_message("only root can open a file as another user\n");
        skip();
    }
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    binary_access_configure(&(struct record_config){.cluster = {.for_user = true, .account.uid = 4001}});
    AUTO_CLOSE int given = binary_access_open(path);
    AUTO_CLOSE int private = binary_access_open_named(path);
    AUTO_CLOSE int public = binary_access_open_named("/etc/passwd");
    binary_access_configure(&(struct record_config){0});
    unlink(path);
    assert_true(given >= 0 && public >= 0);
    assert_int_equal(private, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(probes_stay_in_their_file_and_plan),
        cmocka_unit_test(markers_name_real_registers_and_semaphores),
        cmocka_unit_test(facts_of_mpi_are_those_of_a_known_library),
        cmocka_unit_test(sites_of_openmp_are_those_that_bpf_knows),
        cmocka_unit_test(an_answer_has_exactly_its_size),
        cmocka_unit_test(folders_of_libraries_are_as_the_linker_was_told),
        cmocka_unit_test(a_binary_names_only_what_the_user_of_for_user_can_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
