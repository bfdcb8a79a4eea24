/*
 * An input that starts with the magic is a journal as it is. Any other is a series of blocks without their
 * armour: a byte for the stream, a byte for the length, and entries. Those get checksums, after a sound
 * session.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "base/io.h"
#include "base/tree.h"
#include "convert/convert.h"
#include "fuzzer.h"
#include "journal/block.h"

enum {
    CPU_BITS = 2,
    /* More take long to write, and show nothing new. */
    WRITTEN_THREADS_MAX = 16
};

static void write_session(int file)
{
    struct journal *journal = journal_new(dup(file));
    struct journal_stream *stream = journal_stream_new(journal, STREAM_SESSION, 0);
    journal_append(stream, &(struct journal_entry){.kind = ENTRY_SESSION,
                                                   ENTRY_FIELDS(1, true, true),
                                                   .texts = {"node", "command"}});
    journal_append(stream, &(struct journal_entry){.kind = ENTRY_CPU});
    journal_stream_free(stream);
    journal_free(journal);
}

static void append(int file, const void *data, size_t size)
{
    g_assert(io_write_at(file, data, size, (uint64_t)lseek(file, 0, SEEK_END)));
}

static void append_block(int file, uint8_t stream, const uint8_t *entries, size_t size)
{
    uint8_t stored[ZSTD_COMPRESSBOUND(UINT8_MAX)];
    size_t stored_bytes = ZSTD_compress(stored, sizeof stored, entries, size, 1);
    struct block_header header = {
        .magic = BLOCK_MAGIC,
        .version = JOURNAL_VERSION,
        .stream = (uint32_t)(stream >> CPU_BITS) << STREAM_CPU_BITS | (stream & ((1U << CPU_BITS) - 1)),
        .stored_bytes = (uint32_t)stored_bytes,
        .payload_checksum = block_checksum(stored, stored_bytes),
    };
    header.header_checksum = block_header_checksum(&header);
    append(file, &header, sizeof header);
    append(file, stored, stored_bytes);
}

static void write_journal(int file, const uint8_t *data, size_t size)
{
    if (size >= strlen(BLOCK_MAGIC) && memcmp(data, BLOCK_MAGIC, strlen(BLOCK_MAGIC)) == 0) {
        append(file, data, size);
        return;
    }
    write_session(file);
    for (size_t at = 0; at + 2 <= size; at += 2 + data[at + 1])
        append_block(file, data[at], data + at + 2, MIN(data[at + 1], size - at - 2));
}

/* libotf2 refuses times that go back, and the archive is leaked on any failure. */
static void write_archive_of(struct conversion *conversion)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autoptr(GError) error = NULL;
    conversion_write(conversion, folder, &error);
    tree_remove(folder);
    g_assert_no_error(error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* An input may ask for debuginfod. */
    g_unsetenv("DEBUGINFOD_URLS");
    AUTO_CLOSE int file = memfd_create("journal", MFD_CLOEXEC);
    write_journal(file, data, size);
    struct conversion conversion;
    if (conversion_read(&conversion, file, g_get_tmp_dir(), NULL) &&
        conversion.timeline.threads->len <= WRITTEN_THREADS_MAX)
        write_archive_of(&conversion);
    conversion_clear(&conversion);
    return 0;
}
