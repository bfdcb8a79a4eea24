/* The options for MPI. */
#include "base/units.h"
#include "cli/option_groups.h"
#include "features/mpi/libraries.h"

enum {
    OPTION_MPI = MPI_OPTIONS,
    OPTION_MPI_LIBRARY,
};

static const struct option_spec options[] = {
    {.help = "MPI"},
    {OPTION_MPI, "mpi", "[=trace|profile]",
     "MPI calls with their messages, in Open MPI and the MPICH family; profile keeps only their totals"},
    {OPTION_MPI_LIBRARY, "mpi-library", "PATH",
     "the same, in this library or statically linked program, where the command line does not lead to it"},
    {0},
};

static bool take(struct record_config *whole, int id, const char *value, GError **error)
{
    static const char *const modes[] = {"trace", "profile", NULL};
    struct mpi_config *config = &whole->mpi;
    config->enabled = true;
    if (id == OPTION_MPI_LIBRARY) {
        if (!config->libraries)
            config->libraries = g_ptr_array_new_with_free_func(g_free);
        return mpi_libraries_add_named(config->libraries, value, error);
    }
    int mode = 0;
    if (value && !units_parse_choice(value, modes, &mode, error))
        return false;
    config->profile = mode;
    return true;
}

static void clear(struct record_config *config)
{
    g_clear_pointer(&config->mpi.libraries, g_ptr_array_unref);
}

const struct option_group mpi_options = {.options = options, .take = take, .clear = clear};
