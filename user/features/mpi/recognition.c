#include "features/mpi/recognition.h"

#include <string.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "record/probes/binary_access.h"
#include "record/probes/image.h"
#include "sandbox/packing.h"

SANDBOX_JOB(recognition_job, mpi_recognize);

static const struct sandbox_limits limits = {.milliseconds = 20000, .memory_bytes = 1024 * MIB};

/* A statically linked program has only the one that it calls. */
static bool is_init(const char *name, size_t length)
{
    return (length == strlen("PMPI_Init") || length == strlen("PMPI_Init_thread")) &&
           memcmp(name, "PMPI_Init_thread", length) == 0;
}

static bool has_init(struct image *image, uint32_t table_type)
{
    struct elf_symbol_section table;
    GElf_Sym symbol;
    if (!elf_sections_read_symbols(&image->sections, table_type, &table))
        return false;
    for (int i = 1; gelf_getsym(table.symbols, i, &symbol); i++) {
        size_t length = 0;
        const char *name = elf_string_at(table.strings, symbol.st_name, &length);
        if (symbol.st_shndx != SHN_UNDEF && is_init(name, length))
            return true;
    }
    return false;
}

/* A profiling wrapper has MPI_Init, but only the library has PMPI_Init. */
GBytes *mpi_recognize(G_GNUC_UNUSED GBytes *request, const int *files)
{
    struct image image;
    GByteArray *answer = g_byte_array_new();
    pack_number(answer, image_open(&image, files[0], NULL) &&
                            (has_init(&image, SHT_DYNSYM) || has_init(&image, SHT_SYMTAB)));
    image_close(&image);
    return g_byte_array_free_to_bytes(answer);
}

bool mpi_is_implemented_in(const char *path)
{
    AUTO_CLOSE int file = binary_access_open(path);
    if (file < 0)
        return false;
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) answer = binary_access_run(&recognition_job, file, path, NULL, &limits, &error);
    if (!answer) {
        message_warning("cannot tell whether %s is an MPI library: a process was to read it, but %s.\n"
                        "If it is one, give it with --mpi-library.",
                        path, error->message);
        return false;
    }
    struct unpacker unpacker = unpacker_of(answer);
    return unpack_number(&unpacker, true) && unpacker_is_done(&unpacker);
}
