/* Journals of a release must open in every later one. With a path as its argument, this writes a new fixture.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/io.h"
#include "drafts.h"

#define SCHEDULE UINT64_C(0xffffffff81000100)

enum {
    MAIN = 10,
    WORKER = 11
};

/* Every kind of entry that format 1 began with. */
static int write_journal(void)
{
    struct draft draft;
    draft_begin(&draft, true);
    DRAFT_ADD(&draft, STREAM_SYMBOLS, 0, .kind = ENTRY_SYMBOL,
              ENTRY_FIELDS(BINARY_ID_KERNEL, zigzag_encode(SCHEDULE), 16), .texts = {"schedule"});
    DRAFT_ADD(&draft, STREAM_SYMBOLS, 0, .kind = ENTRY_SYMBOLS_VOID, ENTRY_FIELDS(DRAFT_BINARY + 1));
    draft_thread(&draft, 0, MAIN, MAIN, 0);
    DRAFT_ADD(&draft, STREAM_TASKS, 0, .kind = ENTRY_STATE, .time = 1100,
              ENTRY_FIELDS(MAIN, STATE_RUNNING, 0));
    DRAFT_ADD(&draft, STREAM_TASKS, 0, .kind = ENTRY_EXEC, .time = 1200, ENTRY_FIELDS(MAIN),
              .texts = {"solver", "/example/solver"});
    draft_sample(&draft, 2000, 0, MAIN, 0);
    draft_thread(&draft, 2200, WORKER, MAIN, MAIN);
    draft_switch(&draft, 2300, 1, TID_IDLE, WORKER, STATE_RUNNABLE);
    DRAFT_ADD(&draft, STREAM_TASKS, 0, .kind = ENTRY_RENAME, .time = 2400, ENTRY_FIELDS(WORKER),
              .texts = {"worker"});
    draft_sample(&draft, 3000, 0, MAIN, SCHEDULE + 1);
    draft_checkpoint(&draft, 3500);
    draft_switch(&draft, 4000, 0, MAIN, TID_IDLE, STATE_SLEEPING);
    draft_wake(&draft, 5000, WORKER, MAIN);
    draft_switch(&draft, 5500, 0, TID_IDLE, MAIN, STATE_RUNNABLE);
    draft_gap(&draft, 6000, 6500, GAP_SAMPLE_RING, 5);
    draft_exit(&draft, 7000, WORKER, 0);
    draft_exit(&draft, 8000, MAIN, 3);
    draft_flush(&draft);
    DRAFT_ADD(&draft, STREAM_SESSION, 0, .kind = ENTRY_FINISHED, .time = 9000);
    draft_close(&draft);
    return draft.file;
}

static GPtrArray *read_whole(int file)
{
    struct journal_reader *reader = journal_reader_new(file, NULL);
    assert_non_null(reader);
    GPtrArray *lines = entry_lines(reader);
    assert_int_equal(journal_reader_damaged_bytes(reader), 0);
    journal_reader_free(reader);
    close(file);
    return lines;
}

static void format_1_still_means_the_same(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) expected = read_whole(write_journal());
    g_autoptr(GPtrArray) found = read_whole(open(SOURCE_DIR "/tests/fixtures/journals/format-1", O_RDONLY));
    assert_int_equal(found->len, expected->len);
    for (guint i = 0; i < found->len; i++)
        assert_string_equal(found->pdata[i], expected->pdata[i]);
}

static bool note_kind(void *seen, const struct journal_entry *entry)
{
    assert_in_range(entry->kind, 0, ENTRY_KINDS - 1);
    ((bool *)seen)[entry->kind] = true;
    return true;
}

/* tests/e2e/test_releases.py checks what these journals mean. */
static void every_kind_is_in_a_recorded_journal(G_GNUC_UNUSED void **state)
{
    bool seen[ENTRY_KINDS] = {false};
    glob_t found;
    assert_int_equal(glob(SOURCE_DIR "/tests/fixtures/releases/*/*.journal", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_CLOSE int file = open(found.gl_pathv[i], O_RDONLY);
        struct journal_reader *reader = journal_reader_new(file, NULL);
        assert_non_null(reader);
        journal_reader_merge(reader, STREAMS_OF(STREAM_CLASSES) - 1, note_kind, seen);
        assert_int_equal(journal_reader_damaged_bytes(reader), 0);
        journal_reader_free(reader);
    }
    globfree(&found);
    g_autoptr(GString) missing = g_string_new(NULL);
    for (unsigned kind = 0; kind < ENTRY_KINDS; kind++)
        if (!seen[kind])
            g_string_append_printf(missing, " %u", kind);
    if (missing->len)
        fail_msg("no fixture has the kinds%s; see docs/testing.md", missing->str);
}

int main(int argc, char **argv)
{
    if (argc == 2) {
        AUTO_CLOSE int fixture = open(argv[1], O_WRONLY | O_CREAT | O_EXCL, 0644);
        AUTO_CLOSE int journal = write_journal();
        return sendfile(fixture, journal, NULL, INT_MAX) <= 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(format_1_still_means_the_same),
                                       cmocka_unit_test(every_kind_is_in_a_recorded_journal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
