#include "base/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/kernel_files.h"

enum {
    ANCESTORS_MAX = 32,
    DIGEST_DIGITS = 8
};

static bool read_number(const char *variable, unsigned *number)
{
    const char *text = g_getenv(variable);
    uint64_t value = 0;
    bool valid = text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT32, &value, NULL);
    *number = (unsigned)value;
    return valid;
}

static const char *read_text(const char *variable)
{
    const char *text = g_getenv(variable);
    return text ? text : "";
}

static void name_by_digest(struct launcher_job *job, const char *identity)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
    g_snprintf(job->name, sizeof job->name, "mpirun-%.*s", DIGEST_DIGITS, digest);
}

static bool detect_open_mpi(struct launcher_job *job)
{
    if (!read_number("OMPI_COMM_WORLD_RANK", &job->rank) || !read_number("OMPI_COMM_WORLD_SIZE", &job->size))
        return false;
    read_number("OMPI_COMM_WORLD_LOCAL_RANK", &job->local_rank);
    read_number("OMPI_COMM_WORLD_LOCAL_SIZE", &job->local_size);
    /* Version 4's namespace has only 16 bits that differ between runs; its transport key is random. */
    g_autofree char *identity =
        g_strconcat(read_text("PMIX_NAMESPACE"), read_text("OMPI_MCA_orte_precondition_transports"), NULL);
    name_by_digest(job, identity);
    return true;
}

static char *argument_after(long pid, const char *option)
{
    g_autofree char *path = g_strdup_printf("/proc/%ld/cmdline", pid);
    g_autofree char *words = NULL;
    size_t size = 0;
    g_file_get_contents(path, &words, &size, NULL);
    for (size_t at = 0; at < size; at += strlen(words + at) + 1)
        if (g_str_equal(words + at, option) && at + strlen(option) < size)
            return g_strdup(words + at + strlen(option) + 1);
    return NULL;
}

static long parent_of(long pid)
{
    g_autofree char *status = kernel_file_read("/proc/%ld/status", pid);
    const char *line = status ? strstr(status, "\nPPid:") : NULL;
    return line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

/* Hydra names a job only over PMI, and takes a task that has spoken PMI for an MPI program. But each of its
 * proxies is told the address of mpiexec. */
static char *find_mpiexec_address(void)
{
    char *address = NULL;
    long pid = getppid();
    for (int depth = 0; depth < ANCESTORS_MAX && pid > 0 && !address; depth++, pid = parent_of(pid))
        address = argument_after(pid, "--control-port");
    return address;
}

static bool detect_hydra(struct launcher_job *job)
{
    if (!read_number("MPI_LOCALNRANKS", &job->local_size) || !read_number("PMI_RANK", &job->rank) ||
        !read_number("PMI_SIZE", &job->size))
        return false;
    read_number("MPI_LOCALRANKID", &job->local_rank);
    g_autofree char *address = find_mpiexec_address();
    g_autofree char *identity = g_strconcat(read_text("SLURM_JOB_ID"), " ", address, NULL);
    name_by_digest(job, identity);
    return true;
}

/* "2(x3),1" is two tasks on each of three nodes, and one on the fourth. */
static unsigned tasks_on_node(const char *counts, unsigned node)
{
    for (char *at = (char *)counts; g_ascii_isdigit(*at); at += strspn(at, "),")) {
        unsigned long tasks = strtoul(at, &at, 10);
        unsigned long nodes = g_str_has_prefix(at, "(x") ? strtoul(at + 2, &at, 10) : 1;
        if (node < nodes)
            return (unsigned)tasks;
        node -= (unsigned)nodes;
    }
    return 0;
}

/* A batch script has a rank too, but no step. What is typed under `srun --pty` runs in one task only. */
static bool detect_slurm(struct launcher_job *job)
{
    unsigned id = 0;
    unsigned step = 0;
    unsigned node = 0;
    if (!read_number("SLURM_JOB_ID", &id) || !read_number("SLURM_STEP_ID", &step) ||
        !read_number("SLURM_STEP_NUM_TASKS", &job->size) || !read_number("SLURM_PROCID", &job->rank) ||
        g_getenv("SLURM_PTY_PORT"))
        return false;
    read_number("SLURM_LOCALID", &job->local_rank);
    read_number("SLURM_NODEID", &node);
    job->local_size = tasks_on_node(read_text("SLURM_STEP_TASKS_PER_NODE"), node);
    if (g_getenv("SLURMD_NODENAME")) {
        job->node = g_getenv("SLURMD_NODENAME");
        job->node_list = g_getenv("SLURM_STEP_NODELIST");
    }
    g_snprintf(job->name, sizeof job->name, "slurm-%u.%u", id, step);
    return true;
}

bool job_detect(struct launcher_job *job)
{
    *job = (struct launcher_job){.node = g_get_host_name()};
    /* In an allocation mpirun starts its daemons with srun, whose variables then reach the ranks. */
    bool launched = detect_open_mpi(job) || detect_hydra(job) || detect_slurm(job);
    job->local_size = MAX(job->local_size, job->local_rank + 1);
    return launched && job->size > 1 && job->rank < job->size;
}

bool job_variable_names_rank(const char *variable)
{
    static const char *const others[] = {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_TASK_PID", "MPI_LOCALRANKID",
                                         NULL};
    return g_str_has_suffix(variable, "_RANK") || g_strv_contains(others, variable);
}
