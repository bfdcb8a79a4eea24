#include "features/mpi/launchers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/proc.h"
#include "format/launcher_variables.h"

void launcher_name_variables(struct mpi_settings *settings)
{
    for (int i = 0; i < LAUNCHER_VARIABLES; i++) {
        memcpy(settings->variable_names[i], launcher_variables[i], strlen(launcher_variables[i]));
        memset(settings->variable_masks[i], UINT8_MAX, strlen(launcher_variables[i]));
    }
}

static uint32_t find_launcher(uint32_t pid)
{
    for (int depth = 0; depth < LAUNCHER_DEPTH_MAX && pid; depth++) {
        g_autofree char *status = proc_read(pid, "status");
        const char *line = status ? strstr(status, "\nPPid:") : NULL;
        pid = line ? (uint32_t)strtoul(line + strlen("\nPPid:"), NULL, 10) : 0;
        g_autofree char *comm = proc_read(pid, "comm");
        if (g_strcmp0(comm, HYDRA_PROXY) == 0)
            return pid;
    }
    return 0;
}

void launcher_read_process(uint32_t visible_pid, struct mpi_process_record *record)
{
    AUTO_CLOSE int process = proc_open_process(visible_pid);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/environ", process);
    g_autofree char *environment = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &environment, &size, NULL))
        return;
    for (const char *text = environment; text < environment + size; text += strlen(text) + 1)
        for (int i = 0; i < LAUNCHER_VARIABLES; i++)
            if (g_str_has_prefix(text, launcher_variables[i]))
                g_strlcpy(record->variables[i], text, MPI_VARIABLE_BYTES);
    record->launcher = find_launcher(visible_pid);
}

/* Empty when it is not set. */
static char *value_of(const struct mpi_process_record *record, enum launcher_variable variable)
{
    size_t start = record->variables[variable][0] ? strlen(launcher_variables[variable]) : 0;
    return g_strndup(record->variables[variable] + start, MPI_VARIABLE_BYTES - start);
}

static bool read_number(const struct mpi_process_record *record, enum launcher_variable variable,
                        guint64 *number)
{
    g_autofree char *value = value_of(record, variable);
    return g_ascii_string_to_unsigned(value, 10, 0, INT32_MAX, number, NULL);
}

bool launcher_read_rank(const struct mpi_process_record *record, uint32_t *rank, uint32_t *size)
{
    for (enum launcher_variable variable = OPEN_MPI_RANK; variable <= SLURM_RANK; variable += 2) {
        guint64 own = 0;
        guint64 all = 0;
        if (read_number(record, variable, &own) && read_number(record, variable + 1, &all) && own < all) {
            *rank = (uint32_t)own;
            *size = (uint32_t)all;
            return true;
        }
    }
    return false;
}

char *launcher_name_job(const struct mpi_process_record *record)
{
    for (enum launcher_variable variable = PMIX_JOB; variable <= PALS_JOB; variable++)
        if (record->variables[variable][0])
            return value_of(record, variable);
    g_autofree char *job = value_of(record, SLURM_JOB);
    g_autofree char *step = value_of(record, SLURM_STEP);
    return job[0] && step[0] ? g_strconcat(job, ".", step, NULL) : g_strdup("");
}
