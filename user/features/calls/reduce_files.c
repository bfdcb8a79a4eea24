/* I/O handles. Each is defined when something that is kept needs it, and tallies have one for each file. */
#include "features/calls/reduce_files.h"

#include <fcntl.h>

#include "format/calls.h"

#define OTHER_FILES UINT32_MAX

enum {
    OPEN_CARRIED = 32768,  /* as many as the kernel knows */
    CLOSED_CARRIED = 1024, /* for tallies that the kernel has yet to send */
    FILE_BYTES = 40,       /* beside its path */
};

struct file {
    const char *path;
    uint64_t bytes;
    struct handle *handle;
    bool is_charged;
};

struct handle {
    uint64_t fields[HANDLE_FLAGS + 1];
    struct file *file;
    uint64_t used_at;
    bool is_closed;
    bool is_defined;
};

struct thin_files {
    GHashTable *by_path;
    GHashTable *handles;
};

void files_create(struct thinning *thinning)
{
    thinning->files = g_new(struct thin_files, 1);
    *thinning->files = (struct thin_files){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                                           g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void files_destroy(struct thinning *thinning)
{
    g_hash_table_unref(thinning->files->by_path);
    g_hash_table_unref(thinning->files->handles);
    g_free(thinning->files);
}

static struct handle *find(const struct thinning *thinning, uint64_t number)
{
    return number ? g_hash_table_lookup(thinning->files->handles, GSIZE_TO_POINTER(number)) : NULL;
}

void thin_handle(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t number = entry_field(entry, HANDLE_NUMBER);
    if (!number || find(thinning, number))
        return;
    struct handle *handle = g_new0(struct handle, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(handle->fields); i++)
        handle->fields[i] = entry_field(entry, i);
    handle->used_at = entry->time;
    handle->is_closed = entry_field(entry, G_N_ELEMENTS(handle->fields));
    /* What MPI-IO does to a file is apart from the system calls below it. */
    g_autofree char *key = g_strconcat(number >= FIRST_MPI_HANDLE ? "M" : "P", entry->texts[0], NULL);
    handle->file = g_hash_table_lookup(thinning->files->by_path, key);
    if (!handle->file) {
        handle->file = g_new(struct file, 1);
        *handle->file = (struct file){.path = key + 1, .handle = handle};
        g_hash_table_insert(thinning->files->by_path, g_steal_pointer(&key), handle->file);
    }
    g_hash_table_insert(thinning->files->handles, GSIZE_TO_POINTER(number), handle);
}

void files_note(struct thinning *thinning, uint64_t number, uint64_t bytes, bool closes)
{
    struct handle *handle = thinning->pass.out ? NULL : find(thinning, number);
    if (!handle)
        return;
    handle->used_at = thinning->pass.now;
    handle->is_closed |= closes;
    handle->file->bytes += thinning->pass.in_window ? bytes : 0;
}

/* With one more field, which says that it is closed, since its closing may not be kept. */
static void define(struct thinning *thinning, struct handle *handle, thinning_rule *emit)
{
    handle->is_defined = true;
    emit(thinning, &(struct journal_entry){
                       .kind = ENTRY_HANDLE,
                       ENTRY_FIELDS(handle->fields[HANDLE_NUMBER], handle->fields[HANDLE_DESCRIPTOR],
                                    handle->fields[HANDLE_FLAGS], handle->is_closed),
                       .texts = {handle->file->path},
                       .stream = STREAM_CALLS,
                       .cpu = CPU_OF_HANDLES,
                   });
}

void files_keep(struct thinning *thinning, uint64_t number)
{
    struct handle *handle = thinning->pass.out ? find(thinning, number) : NULL;
    if (handle && !handle->is_defined)
        define(thinning, handle, pass_emit);
}

uint64_t files_tally_handle(struct thinning *thinning, uint64_t number)
{
    const struct handle *handle = find(thinning, number);
    unsigned level = thinning->levels[DETAIL_FILES];
    if (!handle || thinning->levels[DETAIL_CALLS] == LEVEL_GONE)
        return 0;
    if (level && !(handle->file->bytes >> level)) {
        thin_handle(thinning, &(struct journal_entry){ENTRY_FIELDS(OTHER_FILES, 0, O_RDWR, true),
                                                      .texts = {"[other files]"}});
        handle = find(thinning, OTHER_FILES);
    }
    struct file *file = handle->file;
    if (!file->is_charged)
        thinning->pass.costs[DETAIL_FILES] += FILE_BYTES + strlen(file->path);
    file->is_charged = true;
    if (!file->handle->is_defined)
        define(thinning, file->handle, pass_emit_uncharged);
    return file->handle->fields[HANDLE_NUMBER];
}

static int compare_uses(const void *one, const void *other)
{
    const struct handle *first = one;
    const struct handle *second = other;
    if (first->used_at != second->used_at)
        return first->used_at > second->used_at ? -1 : 1;
    return first->fields[HANDLE_NUMBER] > second->fields[HANDLE_NUMBER] ? -1 : 1;
}

/* The calls that are yet to come do not name their files again. */
void files_finish(struct thinning *thinning)
{
    if (!thinning->pass.out)
        return;
    g_autoptr(GList) handles = g_list_sort(g_hash_table_get_values(thinning->files->handles), compare_uses);
    unsigned counts[2] = {0};
    for (const GList *link = handles; link; link = link->next) {
        struct handle *handle = link->data;
        if (!thinning->is_last && !handle->is_defined &&
            counts[handle->is_closed]++ < (handle->is_closed ? CLOSED_CARRIED : OPEN_CARRIED))
            define(thinning, handle, pass_emit_uncharged);
        handle->is_defined = handle->file->is_charged = false;
    }
}
