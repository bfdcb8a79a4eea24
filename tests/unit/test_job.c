/* What launchers say about a job, and what a job's folder says about its parts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "base/node_list.h"
#include "base/tree.h"
#include "format/manifest.h"

#define SLURM_STEP                                                                           \
    "SLURM_JOB_ID=47 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=7 SLURM_PROCID=5 SLURM_LOCALID=1 " \
    "SLURM_NODEID=1 SLURM_STEP_TASKS_PER_NODE=4,3(x1) SLURMD_NODENAME=n2 SLURM_STEP_NODELIST=n[1-2] "

static void assert_joined(GStrv texts, const char *expected)
{
    g_autofree char *joined = texts ? g_strjoinv("|", texts) : g_strdup("refused");
    g_strfreev(texts);
    assert_string_equal(joined, expected);
}

static void node_lists_expand_as_scontrol_shows_them(G_GNUC_UNUSED void **state)
{
    assert_joined(node_list_expand(""), "");
    assert_joined(node_list_expand("login,n[08-10,7]"), "login|n08|n09|n10|n7");
    assert_joined(node_list_expand("r[1-2]g[1,3]-ib,x"), "r1g1-ib|r1g3-ib|r2g1-ib|r2g3-ib|x");
    const char *malformed[] = {"n[",
                               "n[1",
                               "n]",
                               "n[]",
                               "n[3-1]",
                               "n[1-]",
                               "n[a]",
                               ",",
                               "n[1-999999999]",
                               "n[1-999][1-999]",
                               "n[99999999999]"};
    for (size_t i = 0; i < G_N_ELEMENTS(malformed); i++)
        assert_joined(node_list_expand(malformed[i]), "refused");
}

static void any_list_is_expanded_or_refused(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 20000; round++) {
        g_autofree char *list = g_strnfill(g_rand_int_range(random, 1, 10), ' ');
        for (char *at = list; *at; at++)
            *at = "n[]-,012"[g_rand_int_range(random, 0, 8)];
        g_auto(GStrv) names = node_list_expand(list);
        for (char **name = names; name && *name; name++)
            assert_true(**name && !strpbrk(*name, "[],"));
    }
}

static bool detect(const char *variables, struct launcher_job *job)
{
    clearenv();
    g_auto(GStrv) pairs = g_strsplit_set(variables, " =", -1);
    for (char **pair = pairs; pair[0] && pair[1]; pair += 2)
        g_setenv(pair[0], pair[1], TRUE);
    return job_detect(job);
}

static void only_one_of_several_tasks_is_in_a_job(G_GNUC_UNUSED void **state)
{
    struct launcher_job job;
    assert_true(detect(SLURM_STEP, &job));
    assert_string_equal(job.name, "slurm-47.2");
    assert_string_equal(job.node, "n2");
    assert_true(job.rank == 5 && job.size == 7 && job.local_rank == 1 && job.local_size == 3);
    assert_true(detect(SLURM_STEP "SLURM_STEP_TASKS_PER_NODE=2(x3),1", &job) && job.local_size == 2);

    assert_false(detect("", &job));
    assert_false(detect("SLURM_JOB_ID=47 SLURM_NTASKS=8 SLURM_PROCID=0 SLURM_LOCALID=0", &job));
    assert_false(detect(SLURM_STEP "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0", &job));
    assert_false(detect(SLURM_STEP "SLURM_STEP_ID=4294967290", &job));
    assert_false(detect(SLURM_STEP "SLURM_PTY_PORT=4000", &job));
    assert_false(detect(SLURM_STEP "SLURM_PROCID=seven", &job));
}

static void mpirun_counts_over_the_step_that_it_runs_in(G_GNUC_UNUSED void **state)
{
    struct launcher_job job;
    assert_true(detect(SLURM_STEP "OMPI_COMM_WORLD_RANK=30 OMPI_COMM_WORLD_SIZE=32", &job));
    assert_true(job.rank == 30 && job.size == 32 && !job.node_list);
    assert_false(detect(SLURM_STEP "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", &job));
    assert_true(detect(SLURM_STEP "MPI_LOCALNRANKS=8 PMI_RANK=9 PMI_SIZE=16", &job));
    assert_true(job.rank == 9 && job.size == 16 && job.local_size == 8);
    /* srun --mpi=pmi2 */
    assert_true(detect(SLURM_STEP "PMI_RANK=5 PMI_SIZE=7", &job));
    assert_string_equal(job.name, "slurm-47.2");
}

static void add_part(const char *folder, const char *node, const char *ranks)
{
    g_autofree char *path = g_build_filename(folder, node, MANIFEST_FILE, NULL);
    g_autofree char *part = g_path_get_dirname(path);
    g_autofree char *heading =
        manifest_heading(&(struct launcher_job){.name = "j", .size = 8, .node = node, .node_list = "n[1-3]"});
    g_autofree char *text = g_strconcat(heading, ranks, NULL);
    g_mkdir_with_parents(part, 0700);
    assert_true(g_file_set_contents(path, text, -1, NULL));
}

static void assert_missing(const char *folder, unsigned part_count, const char *expected)
{
    g_auto(GStrv) parts = job_list_parts(folder);
    assert_int_equal(g_strv_length(parts), part_count);
    assert_joined(job_find_missing(parts), expected);
}

static void any_part_tells_what_is_missing(G_GNUC_UNUSED void **state)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    assert_missing(folder, 0, "");
    add_part(folder, "n2", "rank=5\nrank=3\n");
    assert_missing(folder, 1, "node n1|node n3|ranks 0-2, 4, 6-7");
    add_part(folder, "n1", "rank=0\r\nrank=1\r\nrank=2\r\nrank=2\r\nrank=99\r\nrank=-4\r\nnoise\r\n");
    add_part(folder, "n3", "rank=6\nrank=7\n");
    assert_missing(folder, 3, "rank 4");
    add_part(folder, "n3", "rank=6\nrank=7\nrank=4\n");
    assert_missing(folder, 3, "");
    tree_remove(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(node_lists_expand_as_scontrol_shows_them),
        cmocka_unit_test(any_list_is_expanded_or_refused),
        cmocka_unit_test(only_one_of_several_tasks_is_in_a_job),
        cmocka_unit_test(mpirun_counts_over_the_step_that_it_runs_in),
        cmocka_unit_test(any_part_tells_what_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
