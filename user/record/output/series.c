#include "record/output/series.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "base/tree.h"
#include "format/folder_files.h"
#include "record/output/output_name.h"

static bool is_stamped(int folder, const char *name)
{
    char target[NAME_MAX + 1] = "";
    return readlinkat(folder, INTERVAL_STAMP, target, NAME_MAX) > 0 && g_str_equal(target, name);
}

bool series_open(const struct folder *series, const char *name, struct folder *interval)
{
    account_borrow_for_files(series->owner);
    int descriptor = openat(series->descriptor, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    bool ours = descriptor >= 0 && fstat(descriptor, &status) == 0 &&
                status.st_uid == (series->owner ? series->owner->uid : geteuid()) &&
                is_stamped(descriptor, name);
    account_borrow_for_files(NULL);
    if (ours)
        *interval = (struct folder){.path = g_build_filename(series->path, name, NULL),
                                    .descriptor = descriptor,
                                    .owner = series->owner,
                                    .made = g_ptr_array_new()};
    else
        io_close(&descriptor);
    return ours;
}

static void clear_interval(void *interval)
{
    g_free(((struct interval *)interval)->name);
}

static int compare_intervals(const void *one, const void *other)
{
    uint64_t first = ((const struct interval *)one)->number;
    uint64_t second = ((const struct interval *)other)->number;
    return (first > second) - (first < second);
}

GArray *series_list(const struct folder *series)
{
    GArray *intervals = g_array_new(FALSE, FALSE, sizeof(struct interval));
    g_array_set_clear_func(intervals, clear_interval);
    account_borrow_for_files(series->owner);
    g_auto(GStrv) names = kernel_folder_list("/proc/self/fd/%d", series->descriptor);
    account_borrow_for_files(NULL);
    for (char **name = names; *name; name++) {
        struct folder folder;
        if (!series_open(series, *name, &folder))
            continue;
        account_borrow_for_files(series->owner);
        struct stat status;
        bool has_archive = fstatat(folder.descriptor, ARCHIVE_ANCHOR, &status, AT_SYMLINK_NOFOLLOW) == 0;
        account_borrow_for_files(NULL);
        g_array_append_val(
            intervals, ((struct interval){g_ascii_strtoull(*name, NULL, 10), g_strdup(*name), has_archive}));
        folder_close(&folder);
    }
    g_array_sort(intervals, compare_intervals);
    return intervals;
}

char *series_name(uint64_t number)
{
    g_autofree char *date = output_name_expand("{DATE}", NULL);
    return g_strdup_printf("%06" PRIu64 "_%s", number, date);
}

bool series_add(const struct folder *series, const char *name, struct folder *interval, GError **error)
{
    if (!folder_create_in(interval, series, name, error))
        return false;
    account_borrow_for_files(series->owner);
    bool stamped = symlinkat(name, interval->descriptor, INTERVAL_STAMP) == 0;
    account_borrow_for_files(NULL);
    if (!stamped) {
        fail(error, "cannot write to '%s': %s.\nGive -o a folder on a disk with room and symbolic links.",
             interval->path, g_strerror(errno));
        folder_discard(interval);
    }
    return stamped;
}

void series_remove(const struct folder *series, const char *name)
{
    /* The anchor goes first, so that no reader takes the rest for an archive. */
    static const char *const parts[] = {ARCHIVE_ANCHOR, ARCHIVE_DEFINITIONS, ARCHIVE_EVENTS, ARCHIVE_STAGING,
                                        INTERVAL_STAMP};
    struct folder interval;
    if (!series_open(series, name, &interval))
        return;
    account_borrow_for_files(series->owner);
    journal_remove(interval.descriptor);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/%s", interval.descriptor, parts[i]);
        tree_remove(path);
    }
    bool refused = unlinkat(series->descriptor, name, AT_REMOVEDIR) != 0 && errno == EACCES;
    account_borrow_for_files(NULL);
    if (refused)
        unlinkat(series->descriptor, name, AT_REMOVEDIR);
    folder_close(&interval);
}
