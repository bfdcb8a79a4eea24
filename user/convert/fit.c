#include "convert/fit.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/message.h"
#include "base/tree.h"
#include "base/units.h"
#include "journal/thinning/thinning.h"

/* As du -b has it: with the folders. */
static uint64_t measure(const char *folder)
{
    uint64_t size = 0;
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            size += (uint64_t)entry->fts_statp->st_size;
    if (tree)
        fts_close(tree);
    return size;
}

static enum fit_outcome convert(struct conversion *conversion, struct journal_reader *reader,
                                const char *scratch_folder, const char *folder, GError **error)
{
    conversion_clear(conversion);
    tree_remove(folder);
    if (!conversion_read_from(conversion, reader, scratch_folder, error))
        return FIT_UNREADABLE;
    return conversion_write(conversion, folder, error) ? FIT_WRITTEN : FIT_UNWRITABLE;
}

/* Into a nameless file. -1 on failure. */
static int write_thinned(struct thinning *thinning, const char *scratch_folder, uint64_t *estimate,
                         GError **error)
{
    message_status("converting: thinning");
    g_autofree char *path = g_build_filename(scratch_folder, "thinned-XXXXXX", NULL);
    int file = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    int failure = file < 0 || unlink(path) != 0 ? errno : 0;
    if (!failure) {
        struct journal *journal = journal_new(fcntl(file, F_DUPFD_CLOEXEC, 0));
        *estimate = thinning_write(thinning, journal).estimate;
        failure = journal_error(journal);
        journal_free(journal);
    }
    if (failure) {
        io_close(&file);
        fail(error, "%s.", g_strerror(failure));
    }
    return file;
}

static bool tighten(struct thinning *thinning, uint64_t estimate, uint64_t size, uint64_t budget)
{
    /* Where the estimate misleads, all that is left is to ask for ever less. */
    for (uint64_t target = (uint64_t)((double)estimate * (double)budget / (double)size); target; target /= 2)
        if (thinning_tighten(thinning, target))
            return true;
    return false;
}

/* Only the size of a written archive counts. The estimate tells what to thin, and by how much. */
static enum fit_outcome convert_thinned(struct conversion *conversion, struct thinning *thinning,
                                        uint64_t budget, uint64_t unthinned_size, const char *scratch_folder,
                                        const char *folder, GError **error)
{
    /* An estimate that is far too large is not worth a conversion. */
    double bytes_per_estimated = 0.5;
    for (uint64_t size = unthinned_size;; size = 0) {
        uint64_t estimate = 0;
        AUTO_CLOSE int journal = write_thinned(thinning, scratch_folder, &estimate, error);
        if (journal < 0)
            return FIT_UNWRITABLE;
        if (size)
            bytes_per_estimated = (double)size / (double)estimate;
        size = (uint64_t)(bytes_per_estimated * (double)estimate);
        if (budget && size > budget &&
            thinning_tighten(thinning, (uint64_t)((double)budget / bytes_per_estimated)))
            continue;
        enum fit_outcome outcome =
            convert(conversion, journal_reader_new(journal, error), scratch_folder, folder, error);
        if (outcome != FIT_WRITTEN || !budget || (size = measure(folder)) <= budget)
            return outcome;
        message_detail("an archive of %" G_GUINT64_FORMAT " bytes is too large; thinning again", size);
        bytes_per_estimated = (double)size / (double)estimate;
        if (!tighten(thinning, estimate, size, budget)) {
            fail(error, "even its totals take %" G_GUINT64_FORMAT " bytes, which is more than --max-size.",
                 size);
            return FIT_UNWRITABLE;
        }
    }
}

enum fit_outcome fit_archive(struct conversion *conversion, int journal, const char *scratch_folder,
                             const char *folder, GError **error)
{
    *conversion = (struct conversion){0};
    struct journal_reader *reader = journal_reader_new(journal, error);
    if (!reader)
        return FIT_UNREADABLE;
    struct size_budget budget = budget_read(reader);
    enum fit_outcome outcome = FIT_WRITTEN;
    uint64_t size = 0;
    if (!budget.is_pending) {
        outcome = convert(conversion, g_steal_pointer(&reader), scratch_folder, folder, error);
        size = budget.bytes ? measure(folder) : 0;
    }
    if (outcome == FIT_WRITTEN && (budget.is_pending || size > budget.bytes)) {
        reader = reader ? reader : journal_reader_new(journal, error);
        if (!reader)
            return FIT_UNREADABLE;
        struct thinning *thinning = thinning_new(reader, true, NULL);
        outcome = convert_thinned(conversion, thinning, budget.bytes, size, scratch_folder, folder, error);
        thinning_free(thinning);
    }
    g_clear_pointer(&reader, journal_reader_free);
    return outcome;
}
