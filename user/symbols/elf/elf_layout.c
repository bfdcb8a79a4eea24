#include "symbols/elf/elf_layout.h"

#include <string.h>

#include "base/units.h"
#include "sandbox/parse.h"
#include "symbols/elf/elf_sections.h"

enum {
    HEADERS_MAX = 4096
};

static const struct sandbox_limits limits = {
    .milliseconds = 10000, .memory_bytes = 1024 * MIB, .cpu_milliseconds = 500};

static GBytes *read_layout(G_GNUC_UNUSED GBytes *request, const int *files)
{
    struct elf_sections sections;
    bool is_elf = elf_sections_open(&sections, files[0]);
    struct elf_layout layout = {.entry = sections.header.e_entry, .has_sections = sections.names != NULL};
    GElf_Phdr header;
    for (int i = 0; is_elf && i < HEADERS_MAX && gelf_getphdr(sections.elf, i, &header); i++)
        if (header.p_type == PT_LOAD && layout.segment_count < LOAD_SEGMENTS_MAX)
            layout.segments[layout.segment_count++] = (struct load_segment){
                header.p_offset, header.p_filesz, header.p_vaddr, header.p_flags & PF_X};
    elf_sections_close(&sections);
    return is_elf ? g_bytes_new(&layout, sizeof layout) : NULL;
}

SANDBOX_JOB(layout_job, read_layout);

bool elf_layout_read(int file, struct elf_layout *layout, GError **error)
{
    g_autoptr(GBytes) answer = file >= 0 ? parse_file(&layout_job, file, NULL, 0, &limits, error) : NULL;
    const struct elf_layout *found =
        answer && g_bytes_get_size(answer) == sizeof *found ? g_bytes_get_data(answer, NULL) : NULL;
    bool is_valid = found && found->segment_count <= LOAD_SEGMENTS_MAX;
    *layout = is_valid ? *found : (struct elf_layout){0};
    return is_valid;
}
