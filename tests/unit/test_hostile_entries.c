/* Journals of well-formed entries that make no sense must still be thinned, converted and reported on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/feature.h"
#include "base/tree.h"
#include "drafts.h"
#include "journal/thinning/thinning.h"
#include "report/view.h"

enum {
    JOURNALS = 40,
    ENTRIES = 1500,
    FIELDS_MOST = 24,
    STEP_MOST_NS = 200000,
};

/* Mostly small, so that entries name each other's threads, functions and devices. */
static uint64_t any_field(GRand *random)
{
    static const uint64_t odd[] = {UINT64_MAX, UINT32_MAX, INT64_MAX, 1024, 255, 65536, 1U << 31, 1000000};
    int choice = g_rand_int_range(random, 0, 20);
    return choice ? (uint64_t)choice % 4 : odd[g_rand_int_range(random, 0, G_N_ELEMENTS(odd))];
}

static void add_any_entry(struct draft *draft, GRand *random, uint64_t time)
{
    static const char *const texts[] = {NULL, "", "name", "\x1b[2J\xff", "a\tb\nc"};
    uint64_t fields[FIELDS_MOST];
    for (int i = 0; i < FIELDS_MOST; i++)
        fields[i] = any_field(random);
    uint32_t kind = g_rand_int_range(random, 0, 4) ? g_rand_int_range(random, ENTRY_NOTICE, ENTRY_KINDS)
                                                   : g_rand_int_range(random, ENTRY_STATE, ENTRY_NOTICE);
    if (kind == ENTRY_THREAD_END || kind == ENTRY_BUDGET)
        return;
    int class = g_rand_int_range(random, 0, 8) ? g_rand_int_range(random, STREAM_TASKS, STREAM_CLASSES)
                                               : STREAM_SESSION;
    journal_append(
        draft->streams[class][g_rand_int_range(random, 0, DRAFT_CPUS)],
        &(struct journal_entry){.kind = kind,
                                .time = time,
                                .fields = fields,
                                .field_count = g_rand_int_range(random, 0, FIELDS_MOST),
                                .texts = {texts[g_rand_int_range(random, 1, G_N_ELEMENTS(texts))],
                                          texts[g_rand_int_range(random, 0, G_N_ELEMENTS(texts))]}});
}

static int write_journal(uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct draft draft;
    draft_begin(&draft, seed % 2);
    for (uint32_t tid = 1; tid <= 3; tid++)
        draft_thread(&draft, 0, tid, 1, 0);
    uint64_t time = DRAFT_START;
    for (int i = 0; i < ENTRIES; i++) {
        time += g_rand_int_range(random, 0, STEP_MOST_NS);
        if (i % 16 == 0)
            draft_sample(&draft, time, 0, 1 + i % 3, 0);
        add_any_entry(&draft, random, time);
    }
    draft_close(&draft);
    return draft.file;
}

static int thin(int file)
{
    struct journal_reader *reader = journal_reader_new(file, NULL);
    struct thinning *thinning = thinning_new(reader, true, NULL);
    int thinned = -1;
    for (int round = 0; round < 2; round++) {
        if (thinned >= 0)
            close(thinned);
        thinned = memfd_create("thinned", MFD_CLOEXEC);
        struct journal *journal = journal_new(dup(thinned));
        thinning_tighten(thinning, thinning_write(thinning, journal).estimate / 4);
        journal_free(journal);
    }
    thinning_free(thinning);
    journal_reader_free(reader);
    return thinned;
}

static void report_every_view(const char *folder)
{
    FOR_FEATURE_PARTS (view, view, views) {
        const char *const *by = view->groupings;
        do {
            struct reader *reader = reader_open(folder, NULL);
            assert_non_null(reader);
            struct view_options options = {.range = WHOLE_ARCHIVE, .by = by ? *by : NULL};
            assert_true(view_complete_options(view, &options, NULL));
            struct table *table = view->compute(reader, &options, NULL);
            g_clear_pointer(&table, table_free);
            reader_close(reader);
        } while (by && *++by);
    }
}

static void convert(int file, bool reports)
{
    struct conversion conversion;
    g_autoptr(GError) error = NULL;
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    assert_true(conversion_read(&conversion, file, folder, NULL));
    if (!conversion_write(&conversion, folder, &error))
        fail_msg("%s", error->message);
    conversion_clear(&conversion);
    if (reports)
        report_every_view(folder);
    tree_remove(folder);
    close(file);
}

static void nonsense_still_gives_an_archive(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < JOURNALS; seed++) {
        int file = write_journal(seed);
        convert(thin(file), seed % 10 == 0);
        convert(file, seed % 10 == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nonsense_still_gives_an_archive)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
