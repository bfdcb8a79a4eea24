#include "record/probes/copied_code.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/io.h"
#include "base/proc.h"
#include "record/probes/binary_access.h"
#include "records.h"

enum {
    EXCERPT_UNITS = EXCERPT_BYTES / sizeof(code_unit),
    /* How many bytes must agree with the file's: at the probe's place in a page, and at any other. */
    AGREEING_IN_PLACE = 8,
    AGREEING_ELSEWHERE = 24,
};

struct site {
    uint64_t offset;
    const char *name;
    struct code_excerpt code;
    bool is_told;
};

static struct code_excerpt read_excerpt(int source, uint64_t offset)
{
    struct code_excerpt code = {0};
    io_read_at(source, code.before, EXCERPT_BYTES, offset - EXCERPT_BYTES);
    io_read_at(source, code.from, EXCERPT_BYTES, offset);
    return code;
}

static void add_site(struct probed_file *file, uint64_t offset, guint function)
{
    const GPtrArray *names = file->plan->names;
    struct site site = {.offset = offset,
                        .name = function < names->len ? names->pdata[function] : "[shared exit]",
                        .code = read_excerpt(file->file, offset)};
    g_array_append_val(file->sites, site);
}

/* Most recordings never need them. */
static GArray *sites_of(struct probed_file *file)
{
    if (file->sites)
        return file->sites;
    file->sites = g_array_new(FALSE, FALSE, sizeof(struct site));
    for (guint i = 0; i < file->plan->probes->len; i++) {
        const struct planned_probe *probe = &g_array_index(file->plan->probes, struct planned_probe, i);
        add_site(file, probe->offset, probe->cookie.subject);
    }
    for (guint i = 0; i < file->plan->markers->len; i++) {
        const struct planned_marker *marker = &g_array_index(file->plan->markers, struct planned_marker, i);
        add_site(file, marker->offset, marker->site.function);
    }
    return file->sites;
}

/* Up to the first difference. A breakpoint, which may be another probe's, counts neither way. */
static unsigned agreeing_run(const code_unit *copy, const code_unit *original, ptrdiff_t step)
{
    unsigned bytes = 0;
    for (ptrdiff_t i = 0; i < EXCERPT_UNITS; i++) {
        if (copy[i * step] == BREAKPOINT)
            continue;
        if (copy[i * step] != original[i * step])
            break;
        bytes += sizeof(code_unit);
    }
    return bytes;
}

/* 0 unless the code at that address is a copy of the site, with its breakpoint. More is likelier. */
static unsigned likeness(const struct site *site, uint64_t address, const struct code_excerpt *copy)
{
    unsigned bytes =
        agreeing_run(copy->from, site->code.from, 1) +
        agreeing_run(&copy->before[EXCERPT_UNITS - 1], &site->code.before[EXCERPT_UNITS - 1], -1);
    bool is_in_place = address % PAGE_BYTES == site->offset % PAGE_BYTES;
    if (copy->from[0] != BREAKPOINT || bytes < (is_in_place ? AGREEING_IN_PLACE : AGREEING_ELSEWHERE))
        return 0;
    return 2 * bytes + is_in_place;
}

bool copied_code_explain(struct probed_file *file, struct probe_registry *registry,
                         const struct stray_trap *trap)
{
    GArray *sites = sites_of(file);
    struct site *best = NULL;
    for (guint i = 0, most = 0; i < sites->len; i++) {
        struct site *site = &g_array_index(sites, struct site, i);
        unsigned found = likeness(site, trap->address, &trap->code);
        best = found > most ? site : best;
        most = MAX(most, found);
    }
    if (!best)
        return false;
    if (!best->is_told)
        probe_registry_add_notice(
            registry,
            "the probe on '%s' in %s sent SIGTRAP to process %u, which ran a copy of that code "
            "with the breakpoint in it. Leave out that probe, or keep the program from copying its "
            "code, as onto huge pages.",
            best->name, file->path, trap->visible_pid);
    best->is_told = true;
    return true;
}

bool copied_code_may_be_in(const struct mapping_report *report)
{
    return !report->is_data &&
           (!report->path[0] || g_str_has_prefix(report->path, "//anon") ||
            g_str_has_prefix(report->path, "[anon") || g_str_has_suffix(report->path, " (deleted)"));
}

struct repair {
    struct probed_file *file;
    const struct file_mapping *original;
    int memory;
    const char *first_name; /* of what was repaired */
    bool has_other_names;
};

static void repair_site(struct repair *repair, const struct site *site, uint64_t address)
{
    struct code_excerpt copy = read_excerpt(repair->memory, address);
    if (!likeness(site, address, &copy) ||
        !io_write_at(repair->memory, site->code.from, sizeof(code_unit), address))
        return;
    repair->has_other_names |= repair->first_name && repair->first_name != site->name;
    repair->first_name = repair->first_name ? repair->first_name : site->name;
}

static void repair_mapping(void *context, const struct mapping_report *report)
{
    struct repair *repair = context;
    const struct file_mapping *original = repair->original;
    if (!copied_code_may_be_in(report) || report->end <= original->start || report->start >= original->end ||
        (uint32_t)report->inode == (uint32_t)repair->file->identity.inode ||
        strcmp(report->path, original->path) == 0)
        return;
    const GArray *sites = sites_of(repair->file);
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = &g_array_index(sites, struct site, i);
        uint64_t address = original->start + site->offset - original->file_offset;
        if (address >= MAX(report->start, original->start) && address < MIN(report->end, original->end))
            repair_site(repair, site, address);
    }
}

/* Much cheaper than reading all mappings, of which a process with a JIT compiler has many. */
static bool is_untouched(int process, const struct file_mapping *mapping)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d/map_files/%" PRIx64 "-%" PRIx64, process,
                                            mapping->start, mapping->end);
    g_autofree char *path = g_file_read_link(link, NULL);
    return g_strcmp0(path, mapping->path) == 0;
}

void copied_code_repair(struct probed_file *file, struct probe_registry *registry, uint32_t visible_pid)
{
    const struct file_mapping *original = probed_file_find_mapping(file, visible_pid);
    AUTO_CLOSE int process = original ? proc_open_process(visible_pid) : -1;
    if (process < 0 || is_untouched(process, original))
        return;
    AUTO_CLOSE int memory = openat(process, "mem", O_RDWR | O_CLOEXEC);
    struct repair repair = {.file = file, .original = original, .memory = memory};
    if (memory >= 0 && binary_access_may_patch(process, memory, file->file))
        proc_read_mappings(visible_pid, repair_mapping, &repair);
    if (!repair.first_name)
        return;
    if (!file->first_copier)
        file->first_copier = visible_pid;
    if (file->first_copier == visible_pid)
        probe_registry_add_notice(
            registry,
            "process %u has moved code of %s to other memory, where no probe works. The "
            "breakpoints were taken out of the copy, and later calls of '%s'%s are missing.",
            visible_pid, file->path, repair.first_name, repair.has_other_names ? " and others" : "");
    else
        probe_registry_add_notice(registry, "other processes have moved code of %s too, and lost its probes.",
                                  file->path);
}
