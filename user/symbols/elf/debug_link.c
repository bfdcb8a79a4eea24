#include "symbols/elf/debug_link.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/io.h"
#include "symbols/elf/elf_sections.h"

#define LARGEST_CHECKSUMMED (4096 * MIB)
/* A single section is wanted while recording, when samples wait for it. */
#define LARGEST_CHECKSUMMED_FOR_SECTION (64 * MIB)
#define LARGEST_LINK (4 * KIB)
#define CHECKSUM_BLOCK (32 * KIB)

/* Where a debug package would put it; NULL without a build ID. */
static char *path_by_build_id(const struct file_identity *identity, const char *directory)
{
    if (identity->build_id_size < 2)
        return NULL;
    GString *path = g_string_new(directory);
    g_string_append_printf(path, "/.build-id/%02x/", identity->build_id[0]);
    for (size_t i = 1; i < identity->build_id_size; i++)
        g_string_append_printf(path, "%02x", identity->build_id[i]);
    g_string_append(path, ".debug");
    return g_string_free(path, FALSE);
}

/* The section holds a name, padding, and in its last four bytes the checksum. NULL without one. */
static char *read_link(int binary, uint32_t *checksum)
{
    struct elf_sections sections;
    struct elf_section section;
    const Elf_Data *data = NULL;
    if (elf_sections_open(&sections, binary) && elf_sections_find(&sections, ".gnu_debuglink", &section) &&
        section.header.sh_size <= LARGEST_LINK)
        data = elf_sections_read(&sections, &section);
    char *name = NULL;
    if (data && data->d_size > sizeof *checksum) {
        name = g_strndup(data->d_buf, data->d_size - sizeof *checksum);
        memcpy(checksum, (const char *)data->d_buf + data->d_size - sizeof *checksum, sizeof *checksum);
    }
    elf_sections_close(&sections);
    return name;
}

static bool has_section(int file, const char *name)
{
    struct elf_sections sections;
    struct elf_section section;
    bool found = elf_sections_open(&sections, file) && elf_sections_find(&sections, name, &section) &&
                 section.header.sh_type != SHT_NOBITS;
    elf_sections_close(&sections);
    return found;
}

static bool has_checksum(int file, uint64_t size, uint32_t expected)
{
    Bytef block[CHECKSUM_BLOCK];
    uLong checksum = 0;
    for (uint64_t at = 0; at < size; at += sizeof block) {
        size_t length = MIN(size - at, sizeof block);
        if (!io_read_at(file, block, length, at))
            return false;
        checksum = crc32_z(checksum, block, length);
    }
    return checksum == expected;
}

static int open_if_right(const struct debug_link_request *request, const char *path, uint32_t checksum)
{
    int file = file_open_regular(AT_FDCWD, path);
    if (file < 0)
        return -1;
    struct file_identity found;
    file_identity_read(file, &found);
    uint64_t largest = request->section ? LARGEST_CHECKSUMMED_FOR_SECTION : LARGEST_CHECKSUMMED;
    if ((request->section && !has_section(file, request->section)) ||
        !(request->identity->build_id_size
              ? file_identity_matches(request->identity, &found)
              : found.size <= largest && has_checksum(file, found.size, checksum)))
        io_close(&file);
    return file;
}

int debug_link_open(const struct debug_link_request *request, char **path)
{
    *path = path_by_build_id(request->identity, request->directory);
    int file = *path ? open_if_right(request, *path, 0) : -1;
    uint32_t checksum = 0;
    g_autofree char *name = file < 0 ? read_link(request->binary, &checksum) : NULL;
    if (!name)
        return file;
    g_autofree char *beside = g_path_get_dirname(request->path);
    g_autofree char *below = g_build_filename(beside, ".debug", NULL);
    g_autofree char *mirrored = g_build_filename(request->directory, beside, NULL);
    const char *folders[] = {beside, below, mirrored};
    for (size_t i = 0; file < 0 && i < G_N_ELEMENTS(folders); i++) {
        g_free(*path);
        *path = g_build_filename(folders[i], name, NULL);
        if (strcmp(*path, request->path) != 0)
            file = open_if_right(request, *path, checksum);
    }
    return file;
}
