/* The options for MPI. */
#include "base/units.h"
#include "features/mpi/config.h"
#include "features/mpi/libraries.h"
#include "record/option_group.h"

enum {
    OPTION_MPI = GROUP_OPTION_FIRST,
    OPTION_MPI_LIBRARY,
};

static const struct option_spec options[] = {
    {.help = "MPI"},
    {OPTION_MPI, "mpi", "[=trace|profile]",
     "MPI calls with their messages, without root for a command; profile keeps only their totals"},
    {OPTION_MPI_LIBRARY, "mpi-library", "PATH",
     "the same, with uprobes in this library or statically linked program if they are needed"},
    {0},
};

static bool take(struct record_config *whole, int id, const char *value, GError **error)
{
    static const char *const modes[] = {"trace", "profile", NULL};
    struct mpi_config *config = mpi_config(whole);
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
    g_clear_pointer(&mpi_config(config)->libraries, g_ptr_array_unref);
}

const struct option_group mpi_options = {
    .options = options, .config_bytes = sizeof(struct mpi_config), .take = take, .clear = clear};
