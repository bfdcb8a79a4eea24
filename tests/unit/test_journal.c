#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "drafts.h"
#include "journal/block.h"
#include "journal/codec.h"

enum {
    SEEDS = 40,
    ENTRIES = 600,
    ENTRIES_PER_BLOCK = 20,
    FIELDS = 8
};

struct written {
    int file;
    GPtrArray *lines;
    GArray *block_ends; /* the offset past each block */
};

static uint64_t any_width(GRand *chance)
{
    uint64_t bits = (uint64_t)g_rand_int(chance) << 32 | g_rand_int(chance);
    return bits >> g_rand_int_range(chance, 0, 64);
}

static void write_block(struct draft *draft, GRand *chance, struct written *written)
{
    static const char *const texts[] = {"", "name", BLOCK_MAGIC, "\xff\n"};
    uint32_t cpu = g_rand_int_range(chance, 0, DRAFT_CPUS);
    struct journal_stream *stream = draft->streams[g_rand_int_range(chance, 0, STREAM_SAMPLES + 1)][cpu];
    for (int i = 0; i < ENTRIES_PER_BLOCK; i++) {
        uint64_t fields[FIELDS];
        struct journal_entry entry = {.kind = g_rand_int_range(chance, 0, ENTRY_KINDS),
                                      .time = (uint64_t)written->lines->len << 40 | g_rand_int(chance),
                                      .fields = fields,
                                      .field_count = g_rand_int_range(chance, 0, FIELDS + 1),
                                      .cpu = cpu};
        for (uint32_t field = 0; field < entry.field_count; field++)
            fields[field] = any_width(chance);
        for (int text = g_rand_int_range(chance, 0, ENTRY_TEXTS_MAX + 1); text-- > 0;)
            entry.texts[text] = texts[g_rand_int_range(chance, 0, G_N_ELEMENTS(texts))];
        journal_append(stream, &entry);
        g_ptr_array_add(written->lines, entry_line(&entry));
    }
    journal_flush(stream);
    g_array_append_val(written->block_ends, (uint64_t){journal_size(draft->journal)});
}

static struct written write_random_journal(GRand *chance)
{
    struct draft draft;
    draft_open(&draft);
    struct written written = {draft.file, g_ptr_array_new_with_free_func(g_free),
                              g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    while (written.lines->len < ENTRIES)
        write_block(&draft, chance, &written);
    draft_close(&draft);
    return written;
}

static uint64_t random_offset(const struct written *written, GRand *chance)
{
    return g_rand_int_range(chance, 0, (int)lseek(written->file, 0, SEEK_END));
}

/* Exactly the blocks that lie outside [from, to) must be read, in time order. Returns the damaged bytes. */
static uint64_t check_and_free(struct written *written, uint64_t from, uint64_t to)
{
    struct journal_reader *reader = journal_reader_new(written->file, NULL);
    g_autoptr(GPtrArray) lines = entry_lines(reader);
    const uint64_t *ends = (const void *)written->block_ends->data;
    guint next = 0;
    for (guint i = 0; i < written->lines->len; i++) {
        guint block = i / ENTRIES_PER_BLOCK;
        if (ends[block] > from && (block ? ends[block - 1] : 0) < to)
            continue;
        assert_true(next < lines->len);
        assert_string_equal(lines->pdata[next++], written->lines->pdata[i]);
    }
    assert_int_equal(next, lines->len);
    uint64_t damaged = journal_reader_damaged_bytes(reader);
    journal_reader_free(reader);
    g_ptr_array_unref(written->lines);
    g_array_unref(written->block_ends);
    close(written->file);
    return damaged;
}

static void entries_come_back_merged_by_time(G_GNUC_UNUSED void **state)
{
    for (guint seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        struct written written = write_random_journal(chance);
        assert_int_equal(check_and_free(&written, 0, 0), 0);
    }
}

static void a_cut_costs_the_rest_and_is_no_damage(G_GNUC_UNUSED void **state)
{
    for (guint seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        struct written written = write_random_journal(chance);
        uint64_t length = random_offset(&written, chance);
        assert_int_equal(ftruncate(written.file, (off_t)length), 0);
        assert_int_equal(check_and_free(&written, length, UINT64_MAX), 0);
    }
}

static void damage_costs_the_blocks_that_it_touches(G_GNUC_UNUSED void **state)
{
    for (guint seed = 0; seed < 5 * SEEDS; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        struct written written = write_random_journal(chance);
        uint64_t from = random_offset(&written, chance);
        uint64_t to = from;
        for (uint8_t byte = 0; to < from + (1U << seed % 13) && io_read_at(written.file, &byte, 1, to); to++)
            assert_true(io_write_at(written.file, &(uint8_t){~byte}, 1, to));
        assert_true(check_and_free(&written, from, to) >= to - from);
    }
}

static GPtrArray *read_back(struct draft *draft)
{
    draft_close(draft);
    struct journal_reader *reader = journal_reader_new(draft->file, NULL);
    GPtrArray *lines = entry_lines(reader);
    journal_reader_free(reader);
    close(draft->file);
    return lines;
}

static void the_largest_entries_fit_and_unknown_kinds_are_skipped(G_GNUC_UNUSED void **state)
{
    static uint64_t fields[ENTRY_FIELDS_MAX];
    memset(fields, 0xff, sizeof fields);
    g_autofree char *text = g_strnfill(TEXT_MAX_BYTES + 1, 'x');
    struct journal_entry largest = {.fields = fields, .field_count = ENTRY_FIELDS_MAX, .texts = {text, text}};
    struct draft draft;
    draft_open(&draft);
    DRAFT_ADD(&draft, STREAM_TASKS, 0, .kind = ENTRY_KINDS + 7, ENTRY_FIELDS(1, 2), .texts = {"new"});
    for (int i = 0; i < 2; i++)
        journal_append(draft.streams[STREAM_TASKS][0], &largest);
    g_autoptr(GPtrArray) lines = read_back(&draft);
    text[TEXT_MAX_BYTES] = '\0';
    g_autofree char *expected = entry_line(&largest);
    assert_int_equal(lines->len, 2);
    assert_string_equal(lines->pdata[1], expected);
}

static void a_newer_format_is_refused(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    draft_open(&draft);
    draft_close(&draft);
    struct block_header header = {.magic = BLOCK_MAGIC, .version = JOURNAL_VERSION + 1};
    header.header_checksum = block_header_checksum(&header);
    assert_true(io_write_at(draft.file, &header, sizeof header, 0));
    g_autoptr(GError) error = NULL;
    assert_null(journal_reader_new(draft.file, &error));
    assert_non_null(strstr(error->message, "newer"));
    close(draft.file);
}

static void a_failed_write_is_remembered(G_GNUC_UNUSED void **state)
{
    struct journal *journal = journal_new(open("/dev/full", O_WRONLY | O_CLOEXEC));
    struct journal_stream *stream = journal_stream_new(journal, STREAM_TASKS, 0);
    journal_append(stream, &(struct journal_entry){.kind = ENTRY_PROGRESS});
    journal_stream_free(stream);
    assert_int_equal(journal_error(journal), ENOSPC);
    assert_int_equal(journal_size(journal), 0);
    journal_free(journal);
}

/* Stacks are made again from their seed, and rebuilt from the entries. */
struct stack_check {
    GRand *chance;
    struct stack expected;
    struct frame outermost_first[STACK_DEPTH_MAX];
    uint64_t block;
    unsigned blocks;
    unsigned stacks;
    uint64_t shared;
};

static void next_stack(GRand *chance, struct stack *stack)
{
    uint32_t kept = g_rand_int_range(chance, 0, (int)stack->depth + 1);
    uint32_t added = g_rand_int_range(chance, 0, 200) ? g_rand_int_range(chance, !kept, 9) : STACK_DEPTH_MAX;
    added = MIN(added, STACK_DEPTH_MAX - kept);
    memmove(&stack->frames[added], &stack->frames[stack->depth - kept], kept * sizeof *stack->frames);
    for (uint32_t i = 0; i < added; i++)
        stack->frames[i] = (struct frame){any_width(chance), g_rand_int_range(chance, 0, 3)};
    stack->depth = kept + added;
}

static bool check_stack(void *context, const struct journal_entry *entry)
{
    struct stack_check *check = context;
    struct stack_change change;
    assert_true(stack_decode(entry, 0, &change));
    if (entry->offset != check->block) {
        assert_int_equal(change.shared, 0);
        check->block = entry->offset;
        check->blocks++;
    }
    for (uint32_t i = 0; i < change.added; i++)
        check->outermost_first[change.shared + i] = stack_change_frame(&change, i);
    next_stack(check->chance, &check->expected);
    assert_int_equal(change.shared + change.added, check->expected.depth);
    for (uint32_t i = 0; i < check->expected.depth; i++) {
        const struct frame *found = &check->outermost_first[check->expected.depth - 1 - i];
        assert_true(found->address == check->expected.frames[i].address &&
                    found->binary == check->expected.frames[i].binary);
    }
    check->stacks++;
    check->shared += change.shared;
    return true;
}

static void stacks_share_frames_only_within_a_block(G_GNUC_UNUSED void **state)
{
    const unsigned count = 3000;
    static struct stack stack;
    static uint64_t fields[STACK_FIELDS_MAX];
    static struct stack_check check;
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    check.chance = g_rand_copy(chance);
    struct draft draft;
    draft_open(&draft);
    for (unsigned i = 0; i < count; i++) {
        next_stack(chance, &stack);
        uint32_t used = stack_encode(draft.histories, draft.streams[STREAM_SAMPLES][0], &stack, fields);
        DRAFT_ADD(&draft, STREAM_SAMPLES, 0, .kind = ENTRY_SAMPLE, .fields = fields, .field_count = used);
    }
    draft_close(&draft);
    struct journal_reader *reader = journal_reader_new(draft.file, NULL);
    journal_reader_merge(reader, STREAMS_OF(STREAM_SAMPLES), check_stack, &check);
    assert_int_equal(check.stacks, count);
    assert_true(check.blocks > 1 && check.shared > count);
    journal_reader_free(reader);
    g_rand_free(check.chance);
    close(draft.file);
}

static void malformed_stacks_are_refused(G_GNUC_UNUSED void **state)
{
    struct stack_change change;
    assert_false(stack_decode(&(struct journal_entry){0}, 0, &change));
    assert_false(stack_decode(&(struct journal_entry){ENTRY_FIELDS(0)}, 0, &change));
    assert_false(stack_decode(&(struct journal_entry){ENTRY_FIELDS(UINT64_C(1) << 32, 1, 1)}, 0, &change));
    assert_false(stack_decode(&(struct journal_entry){ENTRY_FIELDS(STACK_DEPTH_MAX, 1, 1)}, 0, &change));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_come_back_merged_by_time),
        cmocka_unit_test(a_cut_costs_the_rest_and_is_no_damage),
        cmocka_unit_test(damage_costs_the_blocks_that_it_touches),
        cmocka_unit_test(the_largest_entries_fit_and_unknown_kinds_are_skipped),
        cmocka_unit_test(a_newer_format_is_refused),
        cmocka_unit_test(a_failed_write_is_remembered),
        cmocka_unit_test(stacks_share_frames_only_within_a_block),
        cmocka_unit_test(malformed_stacks_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
