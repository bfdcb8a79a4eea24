/* The parsers of --sysstat, on trees that are written from the formats' documentation. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>

#include "features/sysstat/tables.h"

#define FIXTURES SOURCE_DIR "/tests/fixtures/sysstat"

struct tree {
    char *root;
    GString *story;
    const struct stat_table *table;
};

static int make_tree(void **state)
{
    struct tree *tree = *state = g_new(struct tree, 1);
    *tree = (struct tree){g_dir_make_tmp(NULL, NULL), g_string_new(NULL), NULL};
    return 0;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int kind,
                        G_GNUC_UNUSED struct FTW *place)
{
    return remove(path);
}

static int remove_tree(void **state)
{
    struct tree *tree = *state;
    int failure = nftw(tree->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(tree->root);
    g_string_free(tree->story, TRUE);
    g_free(tree);
    return failure;
}

static void put(const struct tree *tree, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(tree->root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void tell_item(void *context, const struct stat_item *item)
{
    struct tree *tree = context;
    if (item->name)
        g_string_append_printf(tree->story, "%s:", item->name);
    else if (tree->table->scope == SERIES_OF_CPU)
        g_string_append_printf(tree->story, "cpu%u:", item->cpu);
    for (size_t i = 0; i < tree->table->member_count; i++) {
        if (item->present & STAT_BIT(i))
            g_string_append_printf(tree->story, " %lu", item->values[i]);
        else
            g_string_append(tree->story, " -");
    }
    g_string_append_c(tree->story, '\n');
}

static void tell_warning(void *context, const char *sentence)
{
    g_string_append_printf(((struct tree *)context)->story, "%.*s!\n", (int)strcspn(sentence, " "), sentence);
}

/* A line for each item, with its members in order. */
static const char *read_below(struct tree *tree, const char *root, const struct stat_table *table)
{
    struct stat_reading reading;
    stat_reading_init(&reading, root);
    reading.cgroup_mount = "/cg";
    reading.cgroup_folder = "/cg/job/step/task";
    reading.emit = tell_item;
    reading.warn = tell_warning;
    reading.context = tree;
    tree->table = table;
    g_string_truncate(tree->story, 0);
    table->read(&reading);
    stat_reading_clear(&reading);
    return tree->story->str;
}

static const char *story(struct tree *tree, const struct stat_table *table)
{
    return read_below(tree, tree->root, table);
}

static void cpus_and_load(void **state)
{
    put(*state, "proc/stat",
        "cpu  9 9 9 9 9 9 9 9 9 9\ncpu0 110 25 3 4 5 6 7 8 10 5\ncpu12 1 2 3 4 5 6 7 8 0 0 77\n"
        "intr 500 1 2\nctxt 600\nprocesses 700\nprocs_running 9\nprocs_blocked 2\nsoftirq 800 4\n");
    put(*state, "proc/loadavg", "0.29 10.05 3.00 4/321 9999\n");
    assert_string_equal(story(*state, &cpu_table),
                        "cpu0: 100 20 3 4 5 6 7 8 10 5\ncpu12: 1 2 3 4 5 6 7 8 0 0\n");
    assert_string_equal(story(*state, &load_table), " 29 1005 300 3 321 2 700 600 500 800\n");
}

static void memory_swap_and_pressure(void **state)
{
    put(*state, "proc/meminfo",
        "MemTotal:  100 kB\nMemFree:  10 kB\nBuffers: 1 kB\nCached: 2 kB\nSwapCached: 3 kB\nActive: 4 kB\n"
        "Active(anon): 50 kB\nSwapTotal: 8 kB\nSwapFree: 6 kB\nSlab: 7 kB\n");
    put(*state, "proc/vmstat",
        "pgpgin 2\npswpin 5\npswpout 6\npgsteal_kswapd 10\npgsteal_direct 1\npgsteal_anon 11\n"
        "pgscan_direct 4\npgscan_direct_throttle 90\n");
    put(*state, "proc/pressure/io",
        "some avg10=1.50 avg60=0.00 avg300=0.00 total=31\nfull avg10=0.00 avg60=0.00 avg300=9.99 total=17\n");
    assert_string_equal(story(*state, &memory_table),
                        " 102400 10240 - 81920 1024 2048 - 110592 4096 - - - 7168 -\n");
    assert_string_equal(story(*state, &swap_table), " 8192 6144 2048 3072 5 6\n");
    assert_string_equal(story(*state, &paging_table), " 2048 - - - - - 4 11 -\n");
    assert_string_equal(story(*state, &pressure_table), " - 31 17 - -\n");
}

static void disks_without_their_partitions(void **state)
{
    put(*state, "proc/diskstats",
        " 259       0 nvme0n1 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18\n"
        " 259       1 nvme0n1p1 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17\n"
        "   8      16 sdb 1 2 3 4 5 6 7 8 9 10 11\n   8      32 cut 1 2\n");
    put(*state, "sys/dev/block/259:1/partition", "1\n");
    assert_string_equal(story(*state, &disk_table),
                        "nvme0n1: 1 2 1536 4 5 6 3584 8 9 10 11 12 13 7168 15 16 17\n"
                        "sdb: 1 2 1536 4 5 6 3584 8 9 10 11 - - - - - -\n");
}

static void interfaces_and_protocols(void **state)
{
    put(*state, "proc/net/dev",
        "Inter-|   Receive |  Transmit\n face |bytes packets|bytes packets\n"
        "  eth0:12345678901 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n  10g: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 "
        "16\n");
    put(*state, "sys/class/net/eth0/ifindex", "2\n");
    put(*state, "sys/class/net/eth0/speed", "1000\n");
    put(*state, "sys/class/net/10g/ifindex", "3\n");
    put(*state, "sys/class/net/10g/speed", "-1\n");
    assert_string_equal(story(*state, &net_table),
                        "eth0: 12345678901 2 3 4 5 6 8 9 10 11 12 13 14 15 125000000\n"
                        "10g: 1 2 3 4 5 6 8 9 10 11 12 13 14 15 0\n");
    put(*state, "proc/net/snmp",
        "Tcp: RtoAlgorithm RtoMin RtoMax MaxConn ActiveOpens\nTcp: 1 200 120000 -1 4 5 6 7 8 9 10 11 12\n"
        "Udp: InDatagrams NoPorts\nUdp: 20 21 22 23\nUdpLite: 9 9 9 9\n");
    put(*state, "proc/net/sockstat",
        "sockets: used 30\nTCP: inuse 31 orphan 0 tw 33 alloc 1\nUDP: inuse 32 mem 0\n");
    assert_string_equal(story(*state, &protocol_table), " 4 5 6 7 9 10 11 20 23 21 22 30 31 32 33\n");
}

static void a_cgroup_and_those_above_it_with_limits(void **state)
{
    static const char *const folders[] = {"cg/job", "cg/job/step", "cg/job/step/task"};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        static const char *const files[][2] = {{"cgroup.type", "domain\n"},
                                               {"cpu.max", "max 100000\n"},
                                               {"memory.max", "max\n"},
                                               {"memory.current", "4096\n"},
                                               {"cpu.stat", "usage_usec 3\nuser_usec 1\nsystem_usec 2\n"}};
        for (size_t file = 0; file < G_N_ELEMENTS(files); file++) {
            g_autofree char *name = g_build_filename(folders[i], files[file][0], NULL);
            put(*state, name, files[file][1]);
        }
    }
    put(*state, "cg/job/cpu.max", "250000 100000\n");
    put(*state, "cg/job/memory.events", "low 1\nhigh 2\nmax 3\noom 4\noom_kill 5\noom_group_kill 6\n");
    assert_string_equal(story(*state, &cgroup_table),
                        "/job/step/task: 1 2 - - - - - 4096 - - - - - - - - - -\n"
                        "/job: 1 2 - - - 2500 - 4096 - - - - - - 2 3 5 -\n");
}

static void nfs_mounts(void **state)
{
    put(*state, "proc/self/mountstats",
        "device nfsd mounted on /proc/fs/nfsd with fstype nfsd\n"
        "device big:/home mounted on /my\\040home with fstype nfs4 statvers=1.1\n"
        "\topts:\trw,vers=4.2\n\tage:\t12\n\tbytes:\t1 2 10 20 5 6 7 8\n"
        "\txprt:\ttcp 0 0 1 0 9 50 50 0 70 3 2 0 0\n\txprt:\ttcp 0 0 1 0 9 40 40 0 70 4 2 0 0\n"
        "\tper-op statistics\n\t        READ: 10 12 0 100 900 1 2 3 4\n\t     GETATTR: 7 7 0 1 1 0 0 0 0\n"
        "\t   READ_PLUS: 1 1 0 10 90 1 1 1 0\n\t    READLINK: 2 2 0 5 5 5 5 5 0\n\n"
        "device tmpfs mounted on /tmp with fstype tmpfs\n"
        "device old:/ mounted on /old with fstype nfs statvers=1.0\n"
        "\txprt:\tudp 0 0 30 30 0 30 6\n\tper-op statistics\n\t       WRITE: 3 3 0 30 3 4 5 6\n");
    assert_string_equal(story(*state, &nfs_table),
                        "/my home: 11 22 5 6 20 90 7 7 - - 11 2 1100 2 3 4 4 - - - - - - -\n"
                        "/old: - - - - 3 30 6 - - - - - - - - - - 3 0 33 4 5 6 -\n");
}

static void cifs_shares_of_both_dialects(void **state)
{
    put(*state, "proc/fs/cifs/Stats",
        "Resources in use\nCIFS Session: 2\n\n0 session 0 share reconnects\n\n"
        "1) \\\\new\\a b\nSMBs: 9 since 2031-05-04 13:02:01 UTC\nBytes read: 100  Bytes written: 200\n"
        "Open files: 1 total (local), 1 open on server\nCreates: 3 total 1 failed\nCloses: 4 total 0 failed\n"
        "Reads: -2147483648 total 7 failed\nWrites: 6 total 8 failed\n"
        "2) \\\\old\\c\tDISCONNECTED \nSMBs: 20 Oplocks breaks: 1\nReads:  1 Bytes: 2\nWrites: 3 Bytes: 4\n"
        "Opens: 5 Closes: 6 Deletes: 7\nPosix Opens: 10 Posix Mkdirs: 1\n"
        "3) \\\\new\\a b\nSMBs: 1\nBytes read: 1  Bytes written: 2\n");
    assert_string_equal(story(*state, &cifs_table),
                        "\\\\new\\a b: 101 202 2147483648 6 3 4 - 10\n\\\\old\\c: 2 4 1 3 15 6 7 20\n");
}

static void infiniband_ports(void **state)
{
    assert_string_equal(read_below(*state, FIXTURES, &ib_table),
                        "counters/port_xmit_wait!\n"
                        "mlx5_0:1: 17179868784 3600000000000 7000 8000 4294967295 1 2 3 4 5 6 12500000000\n");
    put(*state, "sys/class/infiniband/efa_0/ports/1/hw_counters/rx_bytes", "5\n");
    put(*state, "sys/class/infiniband/efa_0/ports/1/counters/port_rcv_data", "N/A (no PMA)\n");
    put(*state, "sys/class/infiniband/efa_0/ports/1/rate", "2.5 Gb/sec (1X SDR)\n");
    put(*state, "sys/class/infiniband/efa_0/ports/2/rate", "2.5 Gb/sec (1X SDR)\n");
    assert_string_equal(story(*state, &ib_table), "efa_0:1: 5 - - - - - - - - - - 312500000\n");
}

static void lustre_clients_old_and_new(void **state)
{
    assert_string_equal(read_below(*state, FIXTURES, &lustre_table),
                        "scratch-ffff9a0c41e2d000: 30 20971520 45000 0 0 0 12 11 40 0 0 0 5 0 5000 120\n");
    put(*state, "proc/fs/lustre/llite/old-1/stats",
        "snapshot_time 1.5 secs.usecs\nwrite_bytes 2 samples [bytes] 1 9 10\nopen 3 samples [regs]\n");
    assert_string_equal(story(*state, &lustre_table), "old-1: 0 0 - 2 10 - 3 0 0 0 0 0 0 0 0 0\n");
}

static void absent_and_garbled_files_do_no_harm(void **state)
{
    static const struct {
        const struct stat_table *table;
        const char *file;
    } cases[] = {{&cpu_table, "proc/stat"},           {&load_table, "proc/loadavg"},
                 {&disk_table, "proc/diskstats"},     {&net_table, "proc/net/dev"},
                 {&cifs_table, "proc/fs/cifs/Stats"}, {&nfs_table, "proc/self/mountstats"}};
    static const char *const pieces[] = {"\n",
                                         "\n\t",
                                         " ",
                                         ":",
                                         "-",
                                         "99999999999999999999999",
                                         "7",
                                         "cpu",
                                         "1) ",
                                         "device a mounted on ",
                                         " with fstype nfs statvers=",
                                         "per-op statistics",
                                         "READ_PLUS:",
                                         "Bytes read:"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(story(*state, cases[i].table), "");
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    for (size_t round = 0; round < 600; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int count = g_rand_int_range(random, 0, 40); count > 0; count--)
            g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
        put(*state, cases[round % G_N_ELEMENTS(cases)].file, text->str);
        story(*state, cases[round % G_N_ELEMENTS(cases)].table);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_tree, remove_tree)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(cpus_and_load),
        TEST(memory_swap_and_pressure),
        TEST(disks_without_their_partitions),
        TEST(interfaces_and_protocols),
        TEST(a_cgroup_and_those_above_it_with_limits),
        TEST(nfs_mounts),
        TEST(cifs_shares_of_both_dialects),
        TEST(infiniband_ports),
        TEST(lustre_clients_old_and_new),
        TEST(absent_and_garbled_files_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
