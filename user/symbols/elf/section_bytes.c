#include "symbols/elf/section_bytes.h"

#include <zlib.h>
#include <zstd.h>

#include "base/message.h"

enum {
    COMPRESSED_BY_ZSTD = 2 /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */
};

static bool inflate_into(void *plain, const GElf_Chdr *format, const void *packed, size_t packed_size)
{
    uLongf size = format->ch_size;
    if (format->ch_type == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(plain, size, packed, packed_size) == size;
    return uncompress(plain, &size, packed, packed_size) == Z_OK && size == format->ch_size;
}

static GBytes *inflate_section(Elf_Scn *section, const Elf_Data *data, uint64_t most, GError **error)
{
    GElf_Chdr format;
    /* elf32_getshdr() fails in a file of 64 bits. */
    size_t header_size = elf32_getshdr(section) ? sizeof(Elf32_Chdr) : sizeof(Elf64_Chdr);
    if (!gelf_getchdr(section, &format) || data->d_size < header_size) {
        fail(error, "is damaged");
        return NULL;
    }
    if (format.ch_type != ELFCOMPRESS_ZLIB && format.ch_type != COMPRESSED_BY_ZSTD) {
        fail(error, "is compressed in an unknown way (type %u)", format.ch_type);
        return NULL;
    }
    void *plain = format.ch_size <= most ? g_try_malloc(MAX(format.ch_size, 1)) : NULL;
    if (!plain) {
        fail(error, "is too large");
        return NULL;
    }
    if (!inflate_into(plain, &format, (const char *)data->d_buf + header_size, data->d_size - header_size)) {
        g_free(plain);
        fail(error, "is damaged");
        return NULL;
    }
    return g_bytes_new_take(plain, format.ch_size);
}

GBytes *section_bytes_read(Elf_Scn *section, uint64_t most, GError **error)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS || header.sh_size == 0)
        return NULL;
    const Elf_Data *data = header.sh_size <= most ? elf_rawdata(section, NULL) : NULL;
    if (!data || !data->d_buf) {
        fail(error, "%s", header.sh_size <= most ? "is cut short" : "is too large");
        return NULL;
    }
    return header.sh_flags & SHF_COMPRESSED ? inflate_section(section, data, most, error)
                                            : g_bytes_new_static(data->d_buf, data->d_size);
}

GBytes *bytes_slice(GBytes *bytes, uint64_t offset, uint64_t size)
{
    size_t total = bytes ? g_bytes_get_size(bytes) : 0;
    return bytes && offset <= total && size <= total - offset ? g_bytes_new_from_bytes(bytes, offset, size)
                                                              : NULL;
}
