#include "features/openmp/region_names.h"

#include "base/io.h"
#include "base/message.h"
#include "features/openmp/feature.h"
#include "features/openmp/planner.h"
#include "record/probes/family.h"
#include "record/probes/mapped_files.h"

struct kept_mapping {
    uint32_t visible_pid;
    struct mapping_report report;
    uint8_t build_id[BUILD_ID_MAX];
    char path[];
};

struct name_request {
    uint32_t region;
    struct region_sighting sighting;
    struct kept_mapping *mapping;
};

struct region_names {
    GThreadPool *worker;

    GMutex lock;
    GCond answered;
    GArray *questions;
    char *answers[OPENMP_REGIONS_MAX];
};

static uint64_t offset_in(const struct mapping_report *report, uint64_t address)
{
    return address >= report->start && address < report->end ? address - report->start + report->file_offset
                                                             : 0;
}

static void answer(struct region_names *names, uint32_t region, char *name)
{
    g_mutex_lock(&names->lock);
    names->answers[region] = name;
    g_cond_broadcast(&names->answered);
    g_mutex_unlock(&names->lock);
}

static struct probe_plan *read_names(const GArray *questions)
{
    const struct name_request *all = (const void *)questions->data;
    AUTO_CLOSE int file = mapped_file_open(all->mapping->visible_pid, &all->mapping->report);
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(pattern_free);
    for (const struct name_request *question = all; question < all + questions->len; question++) {
        const struct mapping_report *report = &question->mapping->report;
        struct probe_pattern pattern = {
            .kind = PATTERN_OF_FAMILY + probe_family_index(&openmp_family),
            .text = g_strdup(""),
            .glob = g_strdup_printf(REGION_OFFSETS_FORMAT, offset_in(report, question->sighting.function),
                                    offset_in(report, question->sighting.return_address - 1))};
        g_ptr_array_add(patterns, g_memdup2(&pattern, sizeof pattern));
    }
    struct plan_request request = {.file = file, .path = all->mapping->path, .patterns = patterns};
    g_autoptr(GError) error = NULL;
    struct probe_plan *plan = file < 0 ? NULL : plan_try(&request, &error);
    if (error)
        message_warning("parallel regions in %s are named by their offsets: %s", request.path,
                        error->message);
    return plan;
}

static bool is_same_file(const struct mapping_report *one, const struct mapping_report *other)
{
    return g_str_equal(one->path, other->path) && one->inode == other->inode &&
           one->build_id_size == other->build_id_size &&
           memcmp(one->build_id, other->build_id, one->build_id_size) == 0;
}

/* All that wait for one file, because reading its symbols is what takes time. */
static GArray *take_questions(struct region_names *names)
{
    GArray *taken = g_array_new(FALSE, FALSE, sizeof(struct name_request));
    g_mutex_lock(&names->lock);
    for (guint i = names->questions->len; i-- > 0;) {
        const struct name_request *question = &g_array_index(names->questions, struct name_request, i);
        if (!taken->len || is_same_file(&question->mapping->report,
                                        &g_array_index(taken, struct name_request, 0).mapping->report)) {
            g_array_append_vals(taken, question, 1);
            g_array_remove_index(names->questions, i);
        }
    }
    g_mutex_unlock(&names->lock);
    return taken;
}

static void answer_questions(G_GNUC_UNUSED void *job, void *names)
{
    g_autoptr(GArray) questions = take_questions(names);
    struct probe_plan *plan = questions->len ? read_names(questions) : NULL;
    for (guint i = 0; i < questions->len; i++) {
        const struct name_request *question = &g_array_index(questions, struct name_request, i);
        g_autofree char *file = g_path_get_basename(question->mapping->path);
        answer(names, question->region,
               plan ? g_strdup(plan->names->pdata[i])
                    : g_strdup_printf("%s+0x%" G_GINT64_MODIFIER "x", file,
                                      offset_in(&question->mapping->report, question->sighting.function)));
        g_free(question->mapping);
    }
    g_clear_pointer(&plan, plan_free);
}

struct region_names *region_names_new(void)
{
    struct region_names *names = g_new0(struct region_names, 1);
    g_mutex_init(&names->lock);
    g_cond_init(&names->answered);
    names->questions = g_array_new(FALSE, FALSE, sizeof(struct name_request));
    return names;
}

void region_names_free(struct region_names *names)
{
    if (names->worker)
        g_thread_pool_free(names->worker, FALSE, TRUE);
    for (size_t i = 0; i < OPENMP_REGIONS_MAX; i++)
        g_free(names->answers[i]);
    g_array_unref(names->questions);
    g_cond_clear(&names->answered);
    g_mutex_clear(&names->lock);
    g_free(names);
}

/* A copy for the worker, as the process may be gone by its turn. */
static struct kept_mapping *keep_mapping(uint32_t visible_pid, const struct mapping *mapping)
{
    const struct file_identity *identity = &mapping->binary->identity;
    size_t path_bytes = strlen(mapping->binary->path) + 1;
    struct kept_mapping *kept = g_malloc(sizeof *kept + path_bytes);
    kept->visible_pid = visible_pid;
    kept->report = (struct mapping_report){
        .start = mapping->start,
        .end = mapping->end,
        .file_offset = mapping->file_offset,
        .inode = identity->inode,
        .build_id = memcpy(kept->build_id, identity->build_id, sizeof kept->build_id),
        .build_id_size = identity->build_id_size,
        .path = memcpy(kept->path, mapping->binary->path, path_bytes),
    };
    return kept;
}

void region_names_ask(struct region_names *names, uint32_t region, const struct region_sighting *sighting,
                      const struct process *process)
{
    const struct mapping *mapping =
        process ? address_space_find(&process->space, sighting->function, sighting->time) : NULL;
    if (!mapping || mapping->binary->kind != BINARY_ELF) {
        answer(names, region, g_strdup_printf("0x%llx", sighting->function));
        return;
    }
    struct name_request question = {region, *sighting, keep_mapping(process->ids.visible_pid, mapping)};
    g_mutex_lock(&names->lock);
    g_array_append_val(names->questions, question);
    g_mutex_unlock(&names->lock);
    if (!names->worker)
        names->worker = g_thread_pool_new(answer_questions, names, 1, FALSE, NULL);
    g_thread_pool_push(names->worker, names, NULL);
}

const char *region_names_get(struct region_names *names, uint32_t region, bool waits)
{
    g_mutex_lock(&names->lock);
    while (waits && !names->answers[region])
        g_cond_wait(&names->answered, &names->lock);
    const char *name = names->answers[region];
    g_mutex_unlock(&names->lock);
    return name;
}
