#include "tools/merge/parallel.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/message.h"
#include "base/tree.h"

enum {
    FAN_IN = 32,
    PRIVATE_FOLDER = 0700
};

#define NOTES_SUFFIX ".notes"

/* The result of one merge of the tree. */
struct step {
    unsigned level;
    unsigned number;
};

static bool refuse(const char *output, const char *reason)
{
    g_autoptr(GError) error = NULL;
    fail(&error, "cannot create the output '%s': %s.\nGive -o a new folder that all nodes share.", output,
         reason);
    message_error(error);
    return false;
}

static char *path_of(const char *parts, struct step step, const char *suffix)
{
    return g_strdup_printf("%s/%s%u.%u%s", parts, suffix[0] ? "." : "", step.level, step.number, suffix);
}

/* The last merge begins only after every task has been here. */
static bool join(const char *output, const char *parts_name, const char *parts)
{
    if (g_mkdir_with_parents(output, PRIVATE_FOLDER) != 0)
        return refuse(output, g_strerror(errno));
    g_autoptr(GDir) directory = g_dir_open(output, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        if (strcmp(name, parts_name) != 0)
            return refuse(output, "it exists, and is never overwritten");
    return mkdir(parts, PRIVATE_FOLDER) == 0 || errno == EEXIST || refuse(output, g_strerror(errno));
}

static bool run_step(const char *parts, struct step step, struct merge_request request)
{
    g_autofree char *folder = path_of(parts, step, "");
    g_autofree char *left_over = path_of(parts, step, NOTES_SUFFIX);
    if (mkdir(folder, PRIVATE_FOLDER) != 0)
        return refuse(folder, g_strerror(errno));
    request.output = folder;
    request.left_over = left_over;
    bool merged = merge_run(&request);
    rmdir(folder); /* if it had nothing to merge */
    return merged;
}

/* Making a folder is atomic on every shared file system, where a listing may be stale. -1 on failure. */
static int draw_ticket(const char *parts, struct step step)
{
    for (int ticket = 0; ticket < FAN_IN; ticket++) {
        g_autofree char *suffix = g_strdup_printf(".ticket%d", ticket);
        g_autofree char *path = path_of(parts, step, suffix);
        if (mkdir(path, PRIVATE_FOLDER) == 0)
            return ticket;
        if (errno != EEXIST)
            break;
    }
    return -1;
}

static void gather(const char *parts, struct step step, unsigned count, GPtrArray *folders, GString *notices)
{
    for (unsigned i = 0; i < count; i++) {
        struct step below = {step.level - 1, step.number * FAN_IN + i};
        g_autofree char *left_over = path_of(parts, below, NOTES_SUFFIX);
        g_autofree char *text = NULL;
        if (g_file_get_contents(left_over, &text, NULL, NULL))
            g_string_append_printf(notices, "%s\n", text);
        else
            g_ptr_array_add(folders, path_of(parts, below, ""));
    }
}

/* From this task's own result upwards, for as long as it is the last of its group. */
static bool climb(const struct launcher_job *job, const char *parts, struct merge_request last)
{
    struct step step = {0, job->rank};
    for (unsigned width = job->size;; width = (width + FAN_IN - 1) / FAN_IN) {
        step = (struct step){step.level + 1, step.number / FAN_IN};
        unsigned count = MIN(FAN_IN, width - step.number * FAN_IN);
        int ticket = draw_ticket(parts, step);
        if (ticket < 0)
            return refuse(parts, g_strerror(errno));
        if ((unsigned)ticket + 1 < count)
            return true;
        g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GString) notices = g_string_new(NULL);
        gather(parts, step, count, folders, notices);
        struct merge_request request = width <= FAN_IN ? last : (struct merge_request){0};
        request.folders = (char *const *)folders->pdata;
        request.folder_count = folders->len;
        request.notices = notices->str;
        if (!(width <= FAN_IN ? merge_run(&request) : run_step(parts, step, request)))
            return false;
        for (guint i = 0; i < folders->len; i++)
            tree_remove(folders->pdata[i]);
        if (width <= FAN_IN) {
            tree_remove(parts);
            return true;
        }
    }
}

/* The intervals of a rotation go to one task, since only neighbours in one merge are joined. */
static guint start_of_share(const GPtrArray *folders, const struct launcher_job *job, unsigned rank)
{
    guint start = (uint64_t)folders->len * rank / job->size;
    while (start > 0 && start < folders->len &&
           inputs_are_of_one_series(folders->pdata[start - 1], folders->pdata[start]))
        start++;
    return start;
}

bool merge_in_parallel(const struct launcher_job *job, const struct inputs *inputs, bool takes_all,
                       const char *output)
{
    g_autofree char *parts_name = g_strconcat("parts-", job->name, NULL);
    g_autofree char *parts = g_build_filename(output, parts_name, NULL);
    guint first = takes_all ? 0 : start_of_share(inputs->folders, job, job->rank);
    guint end = takes_all ? inputs->folders->len : start_of_share(inputs->folders, job, job->rank + 1);
    struct merge_request share = {.folders = (char *const *)inputs->folders->pdata + first,
                                  .folder_count = end - first};
    return join(output, parts_name, parts) && run_step(parts, (struct step){0, job->rank}, share) &&
           climb(job, parts,
                 (struct merge_request){.output = output, .absent = takes_all ? NULL : inputs->absent});
}
