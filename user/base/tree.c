#include "base/tree.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

/* Visits a folder after its contents, and stops at the first failure. */
static bool walk(const char *path, bool (*visit)(const FTSENT *entry, uint64_t *size), uint64_t *size)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!tree)
        return false;
    bool succeeded = true;
    for (const FTSENT *entry; succeeded && (entry = fts_read(tree));)
        succeeded = entry->fts_info == FTS_D || visit(entry, size);
    fts_close(tree);
    return succeeded;
}

static bool remove_entry(const FTSENT *entry, __attribute__((unused)) uint64_t *size)
{
    return remove(entry->fts_accpath) == 0;
}

void tree_remove(const char *path)
{
    walk(path, remove_entry, NULL);
}

void file_start_sync(const char *path)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static bool start_writing(const FTSENT *entry, uint64_t *size)
{
    if (entry->fts_info != FTS_F)
        return true;
    *size += (uint64_t)entry->fts_statp->st_size;
    file_start_sync(entry->fts_accpath);
    return true;
}

static bool finish_writing(const FTSENT *entry, __attribute__((unused)) uint64_t *size)
{
    AUTO_CLOSE int file = open(entry->fts_accpath, O_RDONLY | O_CLOEXEC);
    /* Some file systems cannot sync a folder. */
    return file >= 0 && (fsync(file) == 0 || entry->fts_info != FTS_F);
}

/* Started together, the files share one commit of the file system's log. */
bool tree_sync(const char *path, uint64_t *size)
{
    *size = 0;
    return walk(path, start_writing, size) && walk(path, finish_writing, size);
}
