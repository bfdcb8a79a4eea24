#include "symbols/unwind/unwind_table.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "sandbox/parse.h"
#include "symbols/elf/identity.h"
#include "symbols/unwind/rule_listing.h"

enum {
    PATIENCE_MS = 1000,
    /* Of one author. Each keeps a sandbox busy. */
    LATE_MAX = 8,
};

static const struct sandbox_limits limits = {.milliseconds = 30000, .memory_bytes = 2048 * MIB};

/* Shared with the thread that waits for the sandbox. */
struct unwind_table {
    struct elf_layout layout;
    struct rule_rows *_Atomic rows;
    char *path;
    int file;
    struct stat first_status;
    atomic_bool has_finished;
    int64_t deadline_us;
    atomic_bool is_excused; /* a failure needs no further warning */
    uint64_t author;
};

static GMutex pending_lock;
static GSList *pending; /* the tables whose rules are being read */

static void add_row(void *packer, uint64_t start, uint64_t end, const struct rule *rule)
{
    rule_packer_add(packer, start, end, rule);
}

static GBytes *pack_rules(GBytes *path, const int *files)
{
    struct rule_packer *packer = rule_packer_new();
    struct rule_table *table = rule_table_load(files[0]);
    if (table) {
        rule_table_add_debug_file(table, files[0], g_bytes_get_data(path, NULL));
        rule_table_list(table, add_row, packer);
        rule_table_free(table);
    }
    return rule_packer_finish(packer);
}

SANDBOX_JOB(rules_job, pack_rules);

static void clear_table(void *context)
{
    struct unwind_table *table = context;
    if (table->rows)
        rule_rows_free(table->rows);
    g_free(table->path);
}

static void release(struct unwind_table *table)
{
    g_atomic_rc_box_release_full(table, clear_table);
}

static void warn_if_late(struct unwind_table *table)
{
    if (!table->has_finished && g_get_monotonic_time() >= table->deadline_us &&
        !atomic_exchange(&table->is_excused, true))
        message_warning("reading the unwind tables of %s takes more than a second.\nUntil that is done, "
                        "stacks end in its code, and count as truncated.",
                        table->path);
}

void unwind_table_free(struct unwind_table *table)
{
    warn_if_late(table);
    table->is_excused = true;
    release(table);
}

static bool enlist(struct unwind_table *table)
{
    unsigned count = 0;
    g_mutex_lock(&pending_lock);
    for (const GSList *link = pending; link; link = link->next) {
        const struct unwind_table *other = link->data;
        count += other->author == table->author && other->deadline_us <= g_get_monotonic_time();
    }
    if (count < LATE_MAX)
        pending = g_slist_prepend(pending, table);
    g_mutex_unlock(&pending_lock);
    return count < LATE_MAX;
}

static void warn_of_failure(const char *path, const char *reason)
{
    message_warning(
        "cannot read the unwind tables of %s: %s.\nStacks end in its code, and count as truncated. "
        "Check that the file is intact.",
        path, reason);
}

static void *open_event(G_GNUC_UNUSED void *unused)
{
    return GINT_TO_POINTER(eventfd(0, EFD_CLOEXEC));
}

int unwind_tables_event(void)
{
    static GOnce once = G_ONCE_INIT;
    return GPOINTER_TO_INT(g_once(&once, open_event, NULL));
}

static void *fetch_rows(void *context)
{
    struct unwind_table *table = context;
    const struct stat before = table->first_status;
    struct stat after = {0};
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) packed = parse_file_with_related(&rules_job, table->file, table->path,
                                                       strlen(table->path) + 1, &limits, &error);
    fstat(table->file, &after);
    io_close(&table->file);
    g_mutex_lock(&pending_lock);
    pending = g_slist_remove(pending, table);
    g_mutex_unlock(&pending_lock);
    /* The rules of a file that was rewritten meanwhile may be another program's. */
    if (before.st_size == after.st_size && file_time_ns(before.st_mtim) == file_time_ns(after.st_mtim)) {
        table->rows = packed ? rule_rows_unpack(packed) : NULL;
        if (!table->rows && !table->is_excused)
            warn_of_failure(table->path, error ? error->message : "the result was damaged");
    }
    table->has_finished = true;
    eventfd_write(unwind_tables_event(), 1);
    release(table);
    return NULL;
}

struct unwind_table *unwind_table_new(int file, const char *path)
{
    struct stat status = {0};
    fstat(file, &status);
    struct elf_layout layout;
    g_autoptr(GError) error = NULL;
    if (!elf_layout_read(file, &layout, &error)) {
        if (error)
            message_warning("cannot read the headers of %s: %s.\nIts frames have no names or callers. Check "
                            "that the file is intact.",
                            path, error->message);
        return NULL;
    }
    struct unwind_table *table = g_atomic_rc_box_new0(struct unwind_table);
    table->layout = layout;
    table->first_status = status;
    table->path = g_strdup(path);
    table->author = parse_author_of(file);
    table->has_finished = true;
    return table;
}

void unwind_table_request_rows(struct unwind_table *table, int file)
{
    table->deadline_us = g_get_monotonic_time() + PATIENCE_MS * G_TIME_SPAN_MILLISECOND;
    if (!enlist(table)) {
        warn_of_failure(table->path, "those of too many other files of its owner are still being read");
        return;
    }
    table->has_finished = false;
    table->file = fcntl(file, F_DUPFD_CLOEXEC, 0);
    GThread *thread = g_thread_try_new("unwind table", fetch_rows, g_atomic_rc_box_acquire(table), NULL);
    if (thread)
        g_thread_unref(thread);
    else
        fetch_rows(table);
}

bool unwind_table_expects_rows(struct unwind_table *table)
{
    if (table->has_finished)
        return false;
    warn_if_late(table);
    return !table->is_excused;
}

const struct rule_rows *unwind_table_rows(const struct unwind_table *table)
{
    return table->rows;
}

struct load_segment unwind_table_segment(const struct unwind_table *table, uint64_t file_offset)
{
    for (uint64_t i = 0; i < table->layout.segment_count; i++) {
        const struct load_segment *segment = &table->layout.segments[i];
        if (segment->is_code && file_offset - segment->offset < segment->size)
            return *segment;
    }
    return (struct load_segment){.offset = file_offset, .address = file_offset};
}
