#include "format/mpi_functions.h"

#include <string.h>

/* In the order of enum mpi_parameter. */
static const char letters[MPI_PARAMETERS + 1] = "bcvtwpgBCVTWPG"
                                                "m"  /* communicator */
                                                "o"  /* root */
                                                "s"  /* statuses */
                                                "r"  /* requests */
                                                "n"  /* number */
                                                "l"  /* list */
                                                "f"  /* flag */
                                                "k"  /* length of the list */
                                                "e"  /* message */
                                                "u"  /* colour */
                                                "x"  /* group */
                                                "y"  /* other group */
                                                "z"; /* what is made */

#define ROW(name, signature, action, traits, variant, role, sent, received) \
    {"MPI_" #name, signature, ACTION_##action, traits, variant, OTF2_REGION_ROLE_##role, {sent, received}},

const struct mpi_function_row mpi_function_rows[] = {MPI_WRAPPED_FUNCTIONS(ROW) MPI_PROBED_FUNCTIONS(ROW){0}};

const struct mpi_function_row *mpi_function_row_find(const char *name)
{
    name += name[0] == 'P';
    if (strncmp(name, "MPI_", strlen("MPI_")) != 0)
        return NULL;
    for (const struct mpi_function_row *row = mpi_function_rows; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

struct mpi_function mpi_function_of(const struct mpi_function_row *row)
{
    struct mpi_function function = {.action = row->action,
                                    .variant = row->variant,
                                    .traits = row->traits,
                                    .shares = {row->shares[0], row->shares[1]}};
    memset(function.at, NO_ARGUMENT, sizeof function.at);
    for (uint8_t i = 0; row->signature[i]; i++)
        if (row->signature[i] != '.')
            function.at[strchr(letters, row->signature[i]) - letters] = i;
    /* One buffer, or one count, may serve both sides. */
    uint8_t *receiving = function.at + SIDE_PARAMETERS;
    if (receiving[AT_TYPE] == NO_ARGUMENT && receiving[AT_TYPES] == NO_ARGUMENT)
        memcpy(receiving + AT_COUNT, function.at + AT_COUNT, AT_TYPES - AT_COUNT);
    return function;
}

bool mpi_function_starts_up(const char *name, bool or_ends)
{
    for (const struct mpi_function_row *row = mpi_function_rows; row < mpi_function_rows + MPI_ROW_Abort;
         row++)
        if (strcmp(row->name, name) == 0)
            return or_ends || row->action == ACTION_INIT || row->action == ACTION_INIT_SESSION;
    return false;
}
