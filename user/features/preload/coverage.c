#include "features/preload/coverage.h"

#include "base/hints.h"
#include "features/mpi/libraries.h"
#include "format/preload.h"

enum sighting {
    MAPS_MPI = 1,
    MAPS_PRELOAD = 2,
    HAS_RING = 4,
};

struct coverage {
    GHashTable *sightings; /* by pid */
    unsigned seen;         /* in any process */
    unsigned missed;       /* processes with MPI and without the library */
    char *first_missed;
};

struct coverage *coverage_new(void)
{
    return g_memdup2(&(struct coverage){.sightings = g_hash_table_new(NULL, NULL)}, sizeof(struct coverage));
}

void coverage_free(struct coverage *coverage)
{
    g_hash_table_unref(coverage->sightings);
    g_free(coverage->first_missed);
    g_free(coverage);
}

static unsigned sightings_of(const struct coverage *coverage, uint32_t pid)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(coverage->sightings, GUINT_TO_POINTER(pid)));
}

static void note(struct coverage *coverage, uint32_t pid, enum sighting sighting)
{
    g_hash_table_insert(coverage->sightings, GUINT_TO_POINTER(pid),
                        GUINT_TO_POINTER(sightings_of(coverage, pid) | sighting));
    coverage->seen |= sighting;
}

void coverage_note_mapping(struct coverage *coverage, uint32_t pid, const char *path)
{
    if (mpi_is_library_name(path))
        note(coverage, pid, MAPS_MPI);
    else if (strstr(path, PRELOAD_LIBRARY))
        note(coverage, pid, MAPS_PRELOAD);
    /* Each exec maps the dynamic linker first. What had the library may have been only `env` or a shell. */
    else if (strstr(path, "/ld-linux") && sightings_of(coverage, pid) == MAPS_PRELOAD)
        g_hash_table_remove(coverage->sightings, GUINT_TO_POINTER(pid));
}

void coverage_note_ring(struct coverage *coverage, uint32_t pid)
{
    note(coverage, pid, HAS_RING);
}

void coverage_forget(struct coverage *coverage, uint32_t pid, const char *command, uint32_t visible_pid)
{
    if (sightings_of(coverage, pid) == MAPS_MPI && coverage->missed++ == 0)
        coverage->first_missed = g_strdup_printf("'%s' (%u)", command, visible_pid);
    g_hash_table_remove(coverage->sightings, GUINT_TO_POINTER(pid));
}

static char *explain(const struct coverage *coverage)
{
    const char *probes = hint_applies("--uprobe")
                             ? "Record with --instrument uprobes."
                             : "With root, --instrument uprobes records it all the same.";
    if (coverage->missed)
        return g_strdup_printf(
            "MPI calls are missing: %u process%s, such as %s, loaded MPI without the preload "
            "library. A container, a set-user-ID program or a cleared environment keeps it out. %s",
            coverage->missed, coverage->missed == 1 ? "" : "es", coverage->first_missed, probes);
    if (coverage->seen & HAS_RING)
        return NULL;
    if (coverage->seen & MAPS_MPI)
        return g_strdup_printf(
            "--mpi: MPI was loaded, but no call reached the recorder. A program that looks its "
            "functions up by itself passes the preload library by, and one in another network "
            "namespace or under a small ulimit -f cannot report. %s",
            probes);
    return g_strdup_printf(
        "--mpi: no recorded process mapped an MPI library. A statically linked program takes no "
        "preload library. %s If the launcher starts its ranks elsewhere, as srun does, put "
        "bpftrace-otf2 between the launcher and the program.",
        probes);
}

void coverage_report(const struct coverage *coverage, struct journal_stream *session)
{
    g_autofree char *text = explain(coverage);
    if (text)
        journal_append(session, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}
