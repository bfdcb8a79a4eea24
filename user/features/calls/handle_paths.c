#include "features/calls/handle_paths.h"

#include <glib.h>
#include <inttypes.h>
#include <linux/magic.h>

enum {
    REMEMBERED_MAX = 32768,
    PIDFD_FILE_SYSTEM = 0x50494446, /* later than Debian 12's headers */
};

struct known_handle {
    uint32_t descriptor;
    uint32_t flags;
    char path[];
};

struct handle_paths {
    GMutex lock;
    GHashTable *recent; /* by number; NULL when nothing is remembered */
    GHashTable *older;
    uint32_t highest;
    uint32_t highest_before; /* this journal */
};

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct handle_paths *handle_paths_new(bool remembers)
{
    struct handle_paths *paths = g_new0(struct handle_paths, 1);
    g_mutex_init(&paths->lock);
    if (remembers) {
        paths->recent = new_table();
        paths->older = new_table();
    }
    return paths;
}

void handle_paths_free(struct handle_paths *paths)
{
    g_clear_pointer(&paths->recent, g_hash_table_unref);
    g_clear_pointer(&paths->older, g_hash_table_unref);
    g_mutex_clear(&paths->lock);
    g_free(paths);
}

void handle_paths_begin_journal(struct handle_paths *paths)
{
    paths->highest_before = paths->highest;
}

/* As /proc/PID/fd shows it. */
static char *path_of(const struct handle_record *record)
{
    if (record->file_system == PIPEFS_MAGIC || record->file_system == SOCKFS_MAGIC)
        return g_strdup_printf("%s:[%" PRIu64 "]", record->file_system == PIPEFS_MAGIC ? "pipe" : "socket",
                               (uint64_t)record->inode);
    if (record->file_system == NSFS_MAGIC)
        return g_strdup_printf("namespace:[%" PRIu64 "]", (uint64_t)record->inode);
    if (record->file_system == PIDFD_FILE_SYSTEM)
        return g_strdup("anon_inode:[pidfd]");
    const char *names = (const char *)(record + 1);
    GString *path = g_string_new(NULL);
    unsigned count = 0;
    for (const char *name = names; name < names + record->names_bytes; name += strlen(name) + 1, count++)
        g_string_prepend_c(g_string_prepend(path, name), '/');
    if (record->file_system == ANON_INODE_FS_MAGIC && count)
        g_string_prepend(g_string_erase(path, 0, 1), "anon_inode:");
    else if (!record->header.detail && count > 1)
        g_string_prepend(path, "...");
    else if (count == 0)
        g_string_append_c(path, '/');
    return g_string_free(path, FALSE);
}

static void append(struct journal_stream *stream, uint64_t time, uint64_t number,
                   const struct known_handle *handle)
{
    journal_append(stream,
                   &(struct journal_entry){
                       .kind = ENTRY_HANDLE,
                       .time = time,
                       ENTRY_FIELDS([HANDLE_NUMBER] = number, [HANDLE_DESCRIPTOR] = handle->descriptor,
                                    [HANDLE_FLAGS] = handle->flags),
                       .texts = {handle->path}});
}

void handle_paths_append(struct handle_paths *paths, const struct handle_record *record,
                         struct journal_stream *stream)
{
    g_autofree char *path = path_of(record);
    size_t bytes = strlen(path) + 1;
    struct known_handle *handle = g_malloc(sizeof *handle + bytes);
    handle->descriptor = record->descriptor;
    handle->flags = record->flags;
    memcpy(handle->path, path, bytes);
    append(stream, record->header.time, record->handle, handle);
    g_mutex_lock(&paths->lock);
    if (paths->recent && g_hash_table_size(paths->recent) >= REMEMBERED_MAX) {
        g_hash_table_unref(paths->older);
        paths->older = paths->recent;
        paths->recent = new_table();
    }
    if (paths->recent) {
        g_hash_table_insert(paths->recent, GUINT_TO_POINTER(record->handle), g_steal_pointer(&handle));
        paths->highest = MAX(paths->highest, record->handle);
    }
    g_mutex_unlock(&paths->lock);
    g_free(handle);
}

void handle_paths_recall(struct handle_paths *paths, uint64_t handle, uint64_t time,
                         struct journal_stream *stream)
{
    if (handle == 0 || handle > paths->highest_before)
        return;
    g_mutex_lock(&paths->lock);
    const struct known_handle *known = g_hash_table_lookup(paths->recent, GUINT_TO_POINTER(handle));
    if (!known)
        known = g_hash_table_lookup(paths->older, GUINT_TO_POINTER(handle));
    if (known)
        append(stream, time, handle, known);
    g_mutex_unlock(&paths->lock);
}
