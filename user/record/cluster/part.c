#include "record/cluster/part.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "base/text.h"
#include "format/manifest.h"

/* A link to the job's name. Making one is atomic, also on NFS, and needs no lock. */
#define CLAIM ".job"

enum {
    PRIVATE_FILE = 0600
};

void part_init(struct part *part, const struct launcher_job *job, const char *job_path,
               bool may_get_first_rank)
{
    *part = (struct part){
        .job = job, .job_path = job_path, .verbosity = message_verbosity(), .folder = -1, .manifest = -1};
    if (part->verbosity == VERBOSITY_NORMAL && !may_get_first_rank)
        message_set_verbosity(VERBOSITY_QUIET);
}

static GStrv list(const struct folder *folder)
{
    return kernel_folder_list("/proc/self/fd/%d", folder->descriptor);
}

static bool is_claimed_by(const struct folder *folder, const char *job_name)
{
    char claimant[JOB_NAME_MAX + 1] = "";
    return readlinkat(folder->descriptor, CLAIM, claimant, JOB_NAME_MAX) > 0 &&
           g_str_equal(claimant, job_name);
}

/* 0, or the errno that tells why it is not ours. */
static int claim(const struct folder *folder, const char *job_name)
{
    account_borrow_for_files(folder->owner);
    g_auto(GStrv) names = list(folder);
    /* Even an attempt that fails makes an NFS client forget that it did not find the link. */
    bool may_try = !names[0] || g_strv_contains((const char *const *)names, CLAIM);
    int failure = !may_try ? EEXIST : symlinkat(job_name, folder->descriptor, CLAIM) == 0 ? 0 : errno;
    if (failure && is_claimed_by(folder, job_name))
        failure = 0;
    account_borrow_for_files(NULL);
    return failure;
}

/* Two runs of mpiexec that happen to get the same port have the same name. */
static bool holds_our_rank(const struct part *part, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/%s", part->job_folder.descriptor, name);
    account_borrow_for_files(part->job_folder.owner);
    bool holds = manifest_lists_rank(path, part->job->rank);
    account_borrow_for_files(NULL);
    return holds;
}

static bool create_folder(struct part *part, bool whole_node, struct folder *folder, GError **error)
{
    g_autofree char *node = g_strcanon(g_strdup(part->job->node[0] ? part->job->node : "node"),
                                       G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.", '_');
    g_autofree char *own = g_strdup_printf("%s.rank%u", node, part->job->rank);
    if (holds_our_rank(part, node))
        return folder_refuse(part->job_path, EEXIST, error);
    return (whole_node && folder_create_in(folder, &part->job_folder, node, NULL)) ||
           folder_create_in(folder, &part->job_folder, own, error);
}

static bool append(const struct part *part, const char *text)
{
    return write(part->manifest, text, strlen(text)) == (ssize_t)strlen(text);
}

/* Sets errno. */
static bool write_manifest(struct part *part, const struct folder *folder)
{
    part->folder = fcntl(folder->descriptor, F_DUPFD_CLOEXEC, 0);
    account_borrow_for_files(folder->owner);
    part->manifest =
        openat(part->folder, MANIFEST_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    account_borrow_for_files(NULL);
    return part->manifest >= 0 && append(part, part->manifest_text->str);
}

bool part_create(struct part *part, bool whole_node, const struct account *owner, struct folder *folder,
                 GError **error)
{
    /* The recorder's own does not last until we close. */
    if (owner)
        account_from_ids(owner->uid, owner->gid, &part->owner);
    if (!folder_create(&part->job_folder, part->job_path, TAKEN_SHARE, owner ? &part->owner : NULL, error))
        return false;
    int failure = claim(&part->job_folder, part->job->name);
    if (failure)
        return folder_refuse(part->job_path, failure, error);
    if (!create_folder(part, whole_node, folder, error))
        return false;
    g_autofree char *heading = manifest_heading(part->job);
    part->manifest_text = g_string_new(heading);
    return write_manifest(part, folder) || folder_refuse(folder->path, errno, error);
}

void part_move_to(struct part *part, const struct folder *folder)
{
    io_close(&part->manifest);
    io_close(&part->folder);
    if (!write_manifest(part, folder))
        message_warning(
            "cannot note the job's ranks in '%s': %s.\nThey are recorded, but merge will call them "
            "missing.",
            folder->path, g_strerror(errno));
}

void part_add_rank(struct part *part, unsigned rank)
{
    g_autofree char *line = manifest_rank_line(rank);
    g_string_append(part->manifest_text, line);
    if (!append(part, line))
        message_warning("cannot note rank %u in '%s': %s.\nIt is recorded, but merge will call it missing.",
                        rank, part->job_path, g_strerror(errno));
    part->has_first_rank |= rank == 0;
    if (rank == 0)
        message_set_verbosity(part->verbosity);
}

void part_abandon(struct part *part)
{
    io_close(&part->manifest);
    account_borrow_for_files(part->job_folder.owner);
    unlinkat(part->folder, MANIFEST_FILE, 0);
    account_borrow_for_files(NULL);
    io_close(&part->folder);
}

static void withdraw_claim(const struct part *part)
{
    const struct folder *folder = &part->job_folder;
    account_borrow_for_files(folder->owner);
    g_auto(GStrv) before = list(folder);
    if (g_strv_length(before) == 1 && is_claimed_by(folder, part->job->name) &&
        unlinkat(folder->descriptor, CLAIM, 0) == 0) {
        g_auto(GStrv) after = list(folder);
        if (after[0] && symlinkat(part->job->name, folder->descriptor, CLAIM) != 0)
            message_detail("another rank has claimed '%s' meanwhile", folder->path);
    }
    account_borrow_for_files(NULL);
}

static void announce(const struct part *part)
{
    const char *link = g_getenv("LO2S_OUTPUT_LINK");
    if (link && link[0])
        folder_link(&part->job_folder, link);
    g_autofree char *path = g_strconcat(part->job_path[0] == '-' ? "./" : "", part->job_path, NULL);
    g_autofree char *merged = g_strconcat(path, ".merged", NULL);
    g_autofree char *from = text_shell_word(path);
    g_autofree char *to = text_shell_word(merged);
    message_notice("that is the part with rank 0, of %u ranks.\nnext, once the job has ended: " PROGRAM_NAME
                   " merge -o %s %s",
                   part->job->size, to, from);
}

void part_close(struct part *part, bool archived)
{
    if (archived && part->has_first_rank)
        announce(part);
    if (part->job_folder.path && part->folder < 0) {
        withdraw_claim(part);
        folder_discard(&part->job_folder);
    }
    io_close(&part->manifest);
    io_close(&part->folder);
    if (part->manifest_text)
        g_string_free(part->manifest_text, TRUE);
    folder_close(&part->job_folder);
    account_clear(&part->owner);
}
