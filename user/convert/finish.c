#include "convert/finish.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/account.h"
#include "base/hints.h"
#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "base/tree.h"
#include "convert/fit.h"
#include "convert/summary.h"
#include "format/folder_files.h"

enum {
    PRIVATE_MASK = 077
};

/* The anchor comes last: with it, the archive is whole. */
static const char *const archive_parts[] = {ARCHIVE_EVENTS, ARCHIVE_DEFINITIONS, ARCHIVE_ANCHOR};

bool finish_become_owner(int folder, const char *path, GError **error)
{
    struct stat status;
    if (folder < 0 || fstat(folder, &status) != 0)
        return fail(error, "cannot open '%s': %s.\nGive the folder that the recording wrote to.", path,
                    g_strerror(errno));
    if (geteuid() != 0 || status.st_uid == 0)
        return true;
    struct account owner;
    const struct passwd *entry = getpwuid(status.st_uid);
    account_from_ids(status.st_uid, entry ? entry->pw_gid : status.st_gid, &owner);
    bool changed = account_become(&owner);
    if (!changed)
        fail(error, "cannot become the owner of '%s': %s.\nRun this as that user.", path, g_strerror(errno));
    account_clear(&owner);
    return changed;
}

static bool publish(int folder, const char *staging, uint64_t *size, GError **error)
{
    bool moved = tree_sync(staging, size) && (unlinkat(folder, ARCHIVE_ANCHOR, 0) == 0 || errno == ENOENT);
    for (size_t i = 0; moved && i < G_N_ELEMENTS(archive_parts); i++) {
        g_autofree char *from = g_build_filename(staging, archive_parts[i], NULL);
        g_autofree char *to = g_strdup_printf("/proc/self/fd/%d/%s", folder, archive_parts[i]);
        tree_remove(to);
        moved = rename(from, to) == 0;
    }
    if (!moved)
        return fail(error, "%s.", g_strerror(errno));
    fsync(folder);
    return true;
}

/* The recorder has shown this one already. */
static void drop_known_notices(GPtrArray *notices)
{
    for (guint i = notices->len; i-- > 0;) {
        if (g_str_has_prefix(notices->pdata[i], NOTICE_WITHOUT_BPF)) {
            hints_note_lack_of_bpf();
            g_ptr_array_remove_index(notices, i);
        }
    }
}

static bool convert(int folder, int journal, const char *path, GError **error)
{
    g_autofree char *staging = g_strdup_printf("/proc/self/fd/%d/" ARCHIVE_STAGING, folder);
    g_autofree char *storage = journal_storage(folder);
    g_autofree char *quoted = text_shell_word(path);
    g_autoptr(GError) cause = NULL;
    struct conversion conversion;
    uint64_t size = 0;
    enum fit_outcome outcome = fit_archive(&conversion, journal, storage, staging, &cause);
    if (outcome == FIT_UNREADABLE) {
        fail(error, "cannot read the journal in '%s': %s", path, cause->message);
    } else if (outcome == FIT_UNWRITABLE || !publish(folder, staging, &size, &cause)) {
        fail(error,
             "cannot write the archive in '%s': %s\nThe recording is safe. Free some space or move the "
             "folder, then run: " PROGRAM_NAME " recover %s",
             path, cause->message, quoted);
    } else {
        /* What was skipped may yet be had from a better copy. */
        if (conversion.session.damaged_bytes == 0)
            journal_remove(folder);
        hints_note_recording(conversion.session.command_line, NULL);
        drop_known_notices(conversion.session.notices);
        summary_print(&conversion.timeline, quoted, size);
    }
    tree_remove(staging);
    conversion_clear(&conversion);
    return !cause;
}

bool finish_folder(int folder, const char *path, GError **error)
{
    umask(PRIVATE_MASK);
    AUTO_CLOSE int journal = file_open_regular(folder, JOURNAL_FILE);
    if (journal < 0 && faccessat(folder, ARCHIVE_ANCHOR, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        message_notice("'%s' already holds its archive; there is nothing to recover.", path);
        return true;
    }
    struct stat status;
    if (journal < 0 && fstatat(folder, JOURNAL_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(status.st_mode)) {
        g_autofree char *storage = journal_storage(folder);
        return fail(error,
                    "cannot open the journal of '%s', which was kept in %s.\nRun recover on the machine that "
                    "recorded it.",
                    path, storage);
    }
    if (journal < 0)
        return fail(error,
                    "cannot recover '%s': it holds no journal that can be read.\nGive the folder that the "
                    "recording wrote to.",
                    path);
    /* The recorder holds the lock. NFS grants an exclusive one only to a writer. */
    bool recording = flock(journal, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (recording || (flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK))
        return fail(error, "cannot recover '%s': it is still being %s.\nWait for that to end.", path,
                    recording ? "recorded" : "converted");
    return convert(folder, journal, path, error);
}
