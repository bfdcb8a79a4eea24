#include "symbols/elf/identity.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "sandbox/parse.h"
#include "symbols/elf/elf_sections.h"

enum {
    HEADERS_MAX = 64,
    NOTES_MAX_BYTES = 4096
};

static const struct sandbox_limits limits = {
    .milliseconds = 10000, .memory_bytes = 256 * MIB, .cpu_milliseconds = 500};

int file_open_regular(int directory, const char *path)
{
    return sandbox_is_inside() ? sandbox_open(path) : file_reopen_regular(file_find(directory, path, 0));
}

/* Where the kernel finds it, however damaged the section headers are. */
static ssize_t build_id_in_segments(Elf *elf, const void **build_id)
{
    GElf_Phdr segment;
    for (int i = 0; i < HEADERS_MAX && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_NOTE || segment.p_filesz > NOTES_MAX_BYTES)
            continue;
        Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_NHDR);
        GElf_Nhdr note;
        size_t name = 0;
        size_t content = 0;
        for (size_t at = 0; (at = gelf_getnote(notes, at, &note, &name, &content));) {
            const char *bytes = notes->d_buf;
            if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
                memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
                *build_id = bytes + content;
                return note.n_descsz;
            }
        }
    }
    return 0;
}

static GBytes *read_build_id(G_GNUC_UNUSED GBytes *request, const int *files)
{
    Elf *elf = elf_open_untrusted(files[0]);
    const void *build_id = NULL;
    ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &build_id) : 0;
    if (size <= 0)
        size = build_id_in_segments(elf, &build_id);
    GBytes *answer = size > 0 && size <= BUILD_ID_MAX ? g_bytes_new(build_id, (size_t)size) : NULL;
    elf_end(elf);
    return answer;
}

SANDBOX_JOB(build_id_job, read_build_id);

static struct file_identity identity_in(const struct stat *status)
{
    return (struct file_identity){.inode = status->st_ino,
                                  .size = (uint64_t)status->st_size,
                                  .modified_ns = file_time_ns(status->st_mtim)};
}

bool file_identity_by_status(int file, struct file_identity *identity)
{
    struct stat status = {0};
    bool is_open = fstat(file, &status) == 0;
    *identity = identity_in(&status);
    return is_open;
}

bool file_identity_try(int file, struct file_identity *identity, GError **error)
{
    bool is_open = file_identity_by_status(file, identity);
    g_autoptr(GBytes) answer = is_open ? parse_file(&build_id_job, file, NULL, 0, &limits, error) : NULL;
    size_t size = answer ? g_bytes_get_size(answer) : 0;
    if (size > 0 && size <= BUILD_ID_MAX) {
        memcpy(identity->build_id, g_bytes_get_data(answer, NULL), size);
        identity->build_id_size = (uint8_t)size;
    }
    return answer || !is_open;
}

void file_identity_read(int file, struct file_identity *identity)
{
    file_identity_try(file, identity, NULL);
}

bool file_identity_holds(const struct file_identity *identity, int file)
{
    struct file_identity now;
    struct file_identity expected = *identity;
    /* A sandbox that failed is no sign of a change. */
    if (!file_identity_try(file, &now, NULL))
        expected.build_id_size = 0;
    return file_identity_is_same(&expected, &now);
}

bool file_identity_matches(const struct file_identity *expected, const struct file_identity *found)
{
    if (expected->build_id_size)
        return expected->build_id_size == found->build_id_size &&
               memcmp(expected->build_id, found->build_id, expected->build_id_size) == 0;
    return expected->inode == found->inode && expected->size == found->size &&
           expected->modified_ns == found->modified_ns;
}

bool file_identity_is_same(const struct file_identity *expected, const struct file_identity *found)
{
    return file_identity_matches(expected, found) && expected->size == found->size &&
           expected->modified_ns == found->modified_ns;
}

bool file_identity_is_at(const struct file_identity *identity, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    struct file_identity found = identity_in(&status);
    return file_identity_matches(&found, identity);
}

uint64_t file_time_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}
