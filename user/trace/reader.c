/* Finding and opening an archive, and what its properties say about it. */
#include "trace/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "format/folder_files.h"
#include "trace/reader_guard.h"
#include "trace/reader_lo2s.h"

#define ANCHOR_SUFFIX ".otf2"
#define ANCHOR_NAME "traces" ANCHOR_SUFFIX
#define PROPERTY(name) "BPFTRACE_OTF2::" name

enum {
    NEWEST_FORMAT = 1
};

const char *reader_check_file(const char *path, uint64_t *size)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT ? "is missing" : "is not accessible";
    if (!S_ISREG(status.st_mode))
        return "is not a regular file";
    *size = status.st_size;
    if (*size == 0)
        return "is empty";
    return access(path, R_OK) == 0 ? NULL : "is not readable by this user";
}

static bool has_journal(const char *folder)
{
    g_autofree char *journal = g_build_filename(folder, JOURNAL_FILE, NULL);
    /* The link of --journal-dir leads nowhere on another machine. */
    return g_file_test(journal, G_FILE_TEST_EXISTS) || g_file_test(journal, G_FILE_TEST_IS_SYMLINK);
}

/* --rotate, and a job on several nodes, leave a folder of archives. */
static void explain_folder(const char *path, GError **error)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    g_autofree char *last = NULL;
    unsigned count = 0;
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *part = g_build_filename(path, name, NULL);
        g_autofree char *anchor = g_build_filename(part, ANCHOR_NAME, NULL);
        if (!g_file_test(anchor, G_FILE_TEST_EXISTS))
            continue;
        count++;
        if (!last || strverscmp(part, last) > 0) {
            g_free(last);
            last = g_steal_pointer(&part);
        }
    }
    if (!last) {
        fail(error, "cannot read %s: it holds no " ANCHOR_NAME ".\nName the folder that a recording made.",
             path);
        return;
    }
    g_autofree char *quoted = text_shell_word(path);
    g_autofree char *quoted_last = text_shell_word(last);
    fail(error,
         "cannot read %s: it holds no " ANCHOR_NAME ", but %u %s in folders of their own.\n"
         "Name one, such as the last: %s\nOr join them first: " PROGRAM_NAME " merge -o joined %s/*/",
         path, count, count == 1 ? "archive" : "archives", quoted_last, quoted);
}

static char *find_anchor(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0 || (S_ISDIR(status.st_mode) && access(path, X_OK) != 0)) {
        fail(error, "cannot read %s: %s.\n%s", path, g_strerror(errno),
             errno == EACCES ? "A recording is private to the user who made it: run as that user."
                             : "Name the folder that a recording made.");
        return NULL;
    }
    if (!S_ISDIR(status.st_mode)) {
        if (g_str_has_suffix(path, ANCHOR_SUFFIX))
            return g_strdup(path);
        fail(error,
             "cannot read %s: it is not an archive.\nName a recording's folder, or its " ANCHOR_NAME ".",
             path);
        return NULL;
    }
    g_autofree char *anchor = g_build_filename(path, ANCHOR_NAME, NULL);
    if (g_file_test(anchor, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&anchor);
    g_autofree char *quoted = text_shell_word(path);
    if (has_journal(path))
        fail(error,
             "cannot read %s: the recording is unfinished.\n"
             "If the recorder is no longer running, run: " PROGRAM_NAME " recover %s",
             path, quoted);
    else
        explain_folder(path, error);
    return NULL;
}

/* NULL when it is not set. */
static char *get_property(const struct reader *reader, const char *name)
{
    char *value = NULL;
    return OTF2_Reader_GetProperty(reader->otf2, name, &value) == OTF2_SUCCESS ? value : NULL;
}

const char *reader_property(const struct reader *reader, const char *name)
{
    g_autofree char *value = get_property(reader, name);
    return value ? g_string_chunk_insert_const(reader->strings, value) : NULL;
}

static uint64_t get_count(const struct reader *reader, const char *name)
{
    g_autofree char *value = get_property(reader, name);
    return value ? g_ascii_strtoull(value, NULL, 10) : 0;
}

static bool is_false(const struct reader *reader, const char *name)
{
    g_autofree char *value = get_property(reader, name);
    return value && g_ascii_strcasecmp(value, "false") == 0;
}

void reader_warn(struct reader *reader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    message_warning("%s", text);
    g_ptr_array_add(reader->trace.warnings, g_string_chunk_insert(reader->strings, text));
}

static const char *get_description(const struct reader *reader)
{
    g_autofree char *text = NULL;
    OTF2_Reader_GetDescription(reader->otf2, &text);
    /* An archive of another program, or of an earlier release, has them in full. */
    g_autofree char *masked = secrets_mask(text ? text : "");
    return g_string_chunk_insert(reader->strings, masked);
}

static void warn_about_gaps(struct reader *reader)
{
    uint64_t lost = get_count(reader, PROPERTY("LOST_RECORDS"));
    uint64_t throttled = get_count(reader, PROPERTY("THROTTLED"));
    uint64_t damaged = get_count(reader, PROPERTY("DAMAGED_BYTES"));
    g_autofree char *notices = get_property(reader, PROPERTY("NOTICES"));
    hints_note_recording(reader->trace.description, notices);
    if (lost)
        reader_warn(
            reader,
            "the recording lost %" PRIu64 " records, so events are missing and thread states may be wrong.%s",
            lost,
            HINT("\nWhen you record again, ", "raise -m", "lower -F", "raise -c", "choose fewer sources"));
    if (throttled)
        reader_warn(reader,
                    "the kernel throttled sampling %" PRIu64 " times, so sampled times are too low.%s",
                    throttled, HINT("\nWhen you record again, ", "lower -F", "raise -c"));
    if (damaged)
        reader_warn(reader, "%" PRIu64 " damaged bytes of the journal were skipped, so events are missing.",
                    damaged);
    if (notices)
        reader_warn(reader, "%s", notices);
    if (is_false(reader, PROPERTY("COMPLETE")))
        reader_warn(reader, "the recording is incomplete: the recorder was killed or the disk filled up.");
}

static bool open_anchor(struct reader *reader, const char *anchor, GError **error)
{
    uint64_t size = 0;
    const char *fault = reader_check_file(anchor, &size);
    if (fault)
        return fail(error, "cannot read %s: it %s.", anchor, fault);
    reader->otf2 = OTF2_Reader_Open(anchor);
    if (!reader->otf2 || OTF2_Reader_SetSerialCollectiveCallbacks(reader->otf2) != OTF2_SUCCESS)
        return fail(error,
                    "cannot read %s: it is damaged, or not an anchor file of OTF2 up to " OTF2_VERSION ".",
                    anchor);
    return true;
}

static void add_remedy(const char *anchor, GError **error)
{
    if (!error)
        return;
    g_autoptr(GError) cause = g_steal_pointer(error);
    g_autofree char *folder = g_path_get_dirname(anchor);
    g_autofree char *quoted = text_shell_word(folder);
    if (has_journal(folder))
        fail(error, "%s\nThe journal is still there. Run: " PROGRAM_NAME " recover %s", cause->message,
             quoted);
    else
        fail(error, "%s\nCopy the archive again from its source, or record again.", cause->message);
}

static bool load(struct reader *reader, const char *anchor, GError **error)
{
    if (!open_anchor(reader, anchor, error)) {
        add_remedy(anchor, error);
        return false;
    }
    uint64_t format = get_count(reader, PROPERTY("FORMAT"));
    if (format > NEWEST_FORMAT)
        return fail(error,
                    "cannot read %s: it has format %" PRIu64 ", and this version reads up to %d.\n"
                    "Use a newer " PROGRAM_NAME ".",
                    anchor, format, NEWEST_FORMAT);
    reader->is_ours = format > 0;
    reader->lo2s = lo2s_new(reader);
    reader->trace.lacks_scheduling = is_false(reader, PROPERTY("SCHEDULING"));
    if (!reader_load_definitions(reader, error)) {
        add_remedy(anchor, error);
        return false;
    }
    reader->trace.description = get_description(reader);
    if (reader->lo2s)
        lo2s_finish_definitions(reader);
    warn_about_gaps(reader);
    return true;
}

struct reader *reader_open(const char *path, GError **error)
{
    g_autofree char *anchor = find_anchor(path, error);
    if (!anchor)
        return NULL;
    struct reader *reader = g_new0(struct reader, 1);
    reader->stem = g_strndup(anchor, strlen(anchor) - strlen(ANCHOR_SUFFIX));
    guard_begin(anchor);
    bool loaded = load(reader, anchor, error);
    guard_end();
    if (!loaded)
        g_clear_pointer(&reader, reader_close);
    return reader;
}

void reader_close(struct reader *reader)
{
    if (reader->otf2) {
        guard_begin(reader->stem);
        OTF2_Reader_Close(reader->otf2);
        guard_end();
    }
    reader_free_definitions(reader);
    g_clear_pointer(&reader->lo2s, lo2s_free);
    g_clear_pointer(&reader->selected_hosts, g_hash_table_unref);
    g_free(reader->knows_local_ids);
    g_free(reader->stem);
    g_free(reader);
}

const struct trace *reader_trace(const struct reader *reader)
{
    return &reader->trace;
}
