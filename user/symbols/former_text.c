#include "symbols/former_text.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/io.h"
#include "symbols/elf/elf_layout.h"

struct text_search {
    struct binaries *binaries;
    const struct binary_origin *process;
    const GArray *copies;
    guint next_copy;
    struct mapping_report last_file; /* since the last copy; owns its path, which is NULL for none */
    bool follows_copy;
    GArray *found;
};

/* A file and its program headers. */
struct loaded_image {
    struct binary *binary;
    struct elf_layout layout;
};

static void read_image(const struct text_search *search, const struct mapping_report *report,
                       struct loaded_image *image)
{
    struct binary_origin origin = {search->process->pid, search->process->parent_pid, report->start,
                                   report->end};
    *image = (struct loaded_image){.binary = binaries_get_found(search->binaries, report, &origin)};
    AUTO_CLOSE int file = binary_reopen(image->binary, &origin);
    elf_layout_read(file, &image->layout, NULL);
}

static uint64_t page_of(uint64_t address)
{
    return address / PAGE_BYTES * PAGE_BYTES;
}

static void add_code(struct text_search *search, const struct loaded_image *image, uint64_t load_bias)
{
    for (uint64_t i = 0; i < image->layout.segment_count; i++) {
        const struct load_segment *segment = &image->layout.segments[i];
        uint64_t start = load_bias + segment->address;
        struct mapping code = {page_of(start), page_of(start + segment->size + PAGE_BYTES - 1),
                               page_of(segment->offset), .binary = image->binary};
        if (segment->is_code && code.start < code.end) {
            binary_retain(code.binary);
            g_array_append_val(search->found, code);
        }
    }
}

/* Two segments may share a page of the file, so what lies after the copy must also lie after the code. */
static void add_neighbour(struct text_search *search, const struct mapping_report *report, bool follows_copy)
{
    struct loaded_image image;
    read_image(search, report, &image);
    bool is_placed = !follows_copy;
    for (uint64_t i = 0; i < image.layout.segment_count; i++) {
        const struct load_segment *segment = &image.layout.segments[i];
        bool is_code = segment->is_code;
        is_placed |= is_code;
        if (is_placed && is_code != report->is_data && page_of(segment->offset) <= report->file_offset &&
            report->file_offset < segment->offset + segment->size) {
            add_code(search, &image,
                     report->start - report->file_offset - (segment->address - segment->offset));
            break;
        }
    }
    binaries_release(search->binaries, image.binary);
}

static void forget_last_file(struct text_search *search)
{
    g_free((char *)search->last_file.path);
    search->last_file.path = NULL;
}

static void visit_mapping(void *context, const struct mapping_report *report)
{
    struct text_search *search = context;
    const struct mapping *copies = (const void *)search->copies->data;
    while (search->next_copy < search->copies->len && copies[search->next_copy].end <= report->start)
        search->next_copy++;
    if (search->next_copy < search->copies->len && copies[search->next_copy].start < report->end) {
        if (search->last_file.path)
            add_neighbour(search, &search->last_file, false);
        forget_last_file(search);
        search->follows_copy = true;
    } else if (report->path[0] == '/') {
        if (search->follows_copy)
            add_neighbour(search, report, true);
        search->follows_copy = false;
        forget_last_file(search);
        search->last_file = *report;
        search->last_file.path = g_strdup(report->path);
    }
}

/* libhugetlbfs moves the program's data too, which leaves no mapping of its file. */
static void add_program(struct text_search *search)
{
    AUTO_CLOSE int process = proc_open_process(search->process->pid);
    char path[PATH_MAX] = "";
    struct stat status;
    uint64_t entry = proc_read_auxiliary(process, AT_ENTRY, 0);
    if (!entry || readlinkat(process, "exe", path, sizeof path - 1) < 0 ||
        fstatat(process, "exe", &status, 0) != 0)
        return;
    struct mapping_report report = {.device = (uint64_t)major(status.st_dev) << 32 | minor(status.st_dev),
                                    .inode = status.st_ino,
                                    .path = path};
    struct loaded_image image;
    read_image(search, &report, &image);
    add_code(search, &image, entry - image.layout.entry);
    binaries_release(search->binaries, image.binary);
}

GArray *former_text_find(struct binaries *binaries, const struct binary_origin *process, const GArray *copies)
{
    struct text_search search = {binaries, process, copies,
                                 .found = g_array_new(FALSE, FALSE, sizeof(struct mapping))};
    proc_read_all_mappings(process->pid, visit_mapping, &search);
    forget_last_file(&search);
    add_program(&search);
    return search.found;
}
