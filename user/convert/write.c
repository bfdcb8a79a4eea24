#include "convert/write.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/message.h"
#include "base/tree.h"
#include "base/workers.h"
#include "format/archive_writer.h"
#include "format/folder_files.h"

enum {
    ARCHIVE_FORMAT = 1
};

/* What the threads that write one archive share. */
struct write_job {
    const char *folder;
    const struct timeline *timeline;
    struct layout layout;
    struct ancestry ancestry;
    atomic_uint next_location;
    atomic_uint next_part;
    _Atomic(const char *) failure;
};

static _Thread_local jmp_buf escape;

/*
 * OTF2 reports some failures, a full disk among them, only here. After a failed write it frees its buffer
 * and goes on using it, so we never return into it, and leak the archive.
 */
static OTF2_ErrorCode escape_on_error(void *job, G_GNUC_UNUSED const char *file, G_GNUC_UNUSED uint64_t line,
                                      G_GNUC_UNUSED const char *function, OTF2_ErrorCode code,
                                      G_GNUC_UNUSED const char *format, G_GNUC_UNUSED va_list arguments)
{
    if (code > OTF2_SUCCESS) {
        ((struct write_job *)job)->failure = OTF2_Error_GetDescription(code);
        longjmp(escape, 1);
    }
    return code;
}

static void set_number(OTF2_Archive *archive, const char *name, uint64_t value)
{
    g_autofree char *text = g_strdup_printf("%" PRIu64, value);
    OTF2_Archive_SetProperty(archive, name, text, true);
}

static OTF2_Archive *open_archive(const char *folder, const struct timeline *timeline,
                                  const struct layout *layout)
{
    OTF2_Archive *archive =
        archive_writer_open(folder, MAX(timeline->catalog->regions->len, layout->locations->len));
    const struct session *session = timeline->session;
    OTF2_Archive_SetMachineName(archive, session->host);
    OTF2_Archive_SetDescription(archive, session->command_line);
    /* First, so that a journal cannot replace those that follow. */
    for (guint i = 0; i + 1 < session->properties->len; i += 2) {
        g_autofree char *name = g_strconcat("BPFTRACE_OTF2::", session->properties->pdata[i], NULL);
        OTF2_Archive_SetProperty(archive, name, session->properties->pdata[i + 1], false);
    }
    set_number(archive, "BPFTRACE_OTF2::FORMAT", ARCHIVE_FORMAT);
    set_number(archive, "BPFTRACE_OTF2::LOST_RECORDS", session_lost_records(session));
    set_number(archive, "BPFTRACE_OTF2::THROTTLED", session->lost[GAP_THROTTLED]);
    set_number(archive, "BPFTRACE_OTF2::DAMAGED_BYTES", session->damaged_bytes);
    OTF2_Archive_SetBoolProperty(archive, "BPFTRACE_OTF2::COMPLETE", session->finished, true);
    OTF2_Archive_SetBoolProperty(archive, "BPFTRACE_OTF2::SCHEDULING", session->scheduling, true);
    OTF2_Archive_SetProperty(archive, "BPFTRACE_OTF2::CLOCK", session->clock_name, true);
    if (session->notices->len) {
        g_autofree char *notices = g_strjoinv("\n", (char **)session->notices->pdata);
        OTF2_Archive_SetProperty(archive, "BPFTRACE_OTF2::NOTICES", notices, true);
    }
    return archive;
}

static void write_location(OTF2_Archive *archive, const struct write_job *job, guint number)
{
    struct layout_location *location = &g_array_index(job->layout.locations, struct layout_location, number);
    OTF2_EvtWriter *writer = OTF2_Archive_GetEvtWriter(archive, number);
    write_location_events(writer, job->timeline, &job->ancestry, location);
    location->event_count = archive_writer_close_location(archive, writer);
}

static void move_file(struct write_job *job, const char *part, guint location, const char *suffix)
{
    g_autofree char *from = g_strdup_printf("%s/" ARCHIVE_EVENTS "/%u.%s", part, location, suffix);
    g_autofree char *to = g_strdup_printf("%s/" ARCHIVE_EVENTS "/%u.%s", job->folder, location, suffix);
    if (rename(from, to) != 0)
        job->failure = g_strerror(errno);
    file_start_sync(to);
}

static bool is_placeholder(const struct write_job *job, guint location)
{
    uint32_t group = g_array_index(job->layout.locations, struct layout_location, location).group;
    return g_array_index(job->layout.groups, struct layout_group, group).is_placeholder;
}

static bool link_file(const struct write_job *job, guint model, guint location, const char *suffix)
{
    g_autofree char *from = g_strdup_printf("%s/" ARCHIVE_EVENTS "/%u.%s", job->folder, model, suffix);
    g_autofree char *to = g_strdup_printf("%s/" ARCHIVE_EVENTS "/%u.%s", job->folder, location, suffix);
    return link(from, to) == 0;
}

/* Readers want files for the ranks of all other nodes. They are all alike, so they need no inodes of their
 * own. */
static void write_locations(OTF2_Archive *archive, struct write_job *job, const char *folder)
{
    guint empty = NO_REFERENCE;
    for (guint number; !job->failure && (number = job->next_location++) < job->layout.locations->len;) {
        if (empty != NO_REFERENCE && link_file(job, empty, number, "evt") &&
            link_file(job, empty, number, "def"))
            continue;
        write_location(archive, job, number);
        move_file(job, folder, number, "evt");
        move_file(job, folder, number, "def");
        empty = is_placeholder(job, number) ? number : NO_REFERENCE;
    }
}

/* Each thread has an archive of its own, so that one can fail without holding a lock. A location's files
 * stand alone. */
static void *write_part(void *context)
{
    struct write_job *job = context;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/part-%u", job->folder, job->next_part++);
    if (setjmp(escape) != 0)
        return NULL;
    OTF2_Archive *archive = open_archive(folder, job->timeline, &job->layout);
    OTF2_Archive_OpenEvtFiles(archive);
    OTF2_Archive_OpenDefFiles(archive);
    write_locations(archive, job, folder);
    OTF2_Archive_CloseEvtFiles(archive);
    OTF2_Archive_CloseDefFiles(archive);
    OTF2_Archive_Close(archive);
    tree_remove(folder);
    return NULL;
}

static void write_all_parts(struct write_job *job)
{
    pthread_t threads[WORKERS_MAX];
    unsigned count = 0;
    while (count < MIN(workers_count(), job->layout.locations->len) &&
           pthread_create(&threads[count], NULL, write_part, job) == 0)
        count++;
    if (count == 0)
        job->failure = g_strerror(EAGAIN);
    while (count > 0) {
        message_status("converting: writing events, %.0f%%",
                       100 * track_store_progress(job->timeline->store));
        if (pthread_timedjoin_np(threads[count - 1], NULL, &(struct timespec){.tv_sec = time(NULL) + 1}) == 0)
            count--;
    }
}

static void write_until_failure(struct write_job *job)
{
    if (setjmp(escape) != 0)
        return;
    OTF2_Archive *archive = open_archive(job->folder, job->timeline, &job->layout);
    write_all_parts(job);
    if (!job->failure)
        write_definitions(OTF2_Archive_GetGlobalDefWriter(archive), job->timeline, &job->layout);
    OTF2_Archive_Close(archive);
}

bool write_archive(const char *folder, const struct timeline *timeline, GError **error)
{
    struct write_job job = {.folder = folder, .timeline = timeline};
    OTF2_Error_RegisterCallback(escape_on_error, &job);
    layout_init(&job.layout, timeline);
    ancestry_init(&job.ancestry, timeline->catalog);
    write_until_failure(&job);
    OTF2_Error_RegisterCallback(NULL, NULL);
    ancestry_clear(&job.ancestry);
    layout_clear(&job.layout);
    return !job.failure || fail(error, "%s.", (const char *)job.failure);
}
