#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "features/sysstat/cgroup_hierarchy.h"

#define UNIFIED "30 20 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define CPUSET "31 20 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
#define CPU_OF_CONTAINER "32 20 0:28 /docker/ab /my\\040cpu ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
#define CPU "33 20 0:28 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n"

static void assert_folder(const char *mountinfo, const char *memberships, const char *expected)
{
    struct cgroup_hierarchy cpu = cgroup_hierarchy_find(mountinfo, "cpu");
    g_autofree char *path = cgroup_hierarchy_path(&cpu, memberships);
    g_autofree char *folder = path ? g_strconcat(cpu.mount, path, NULL) : g_strdup("unknown");
    assert_string_equal(folder, expected);
    cgroup_hierarchy_clear(&cpu);
}

static void a_controller_is_in_v1_or_else_in_v2(G_GNUC_UNUSED void **state)
{
    assert_folder(UNIFIED, "0::/", "/sys/fs/cgroup/unified");
    assert_folder(CPUSET UNIFIED, "3:cpuset:/a\n0::/b:c", "/sys/fs/cgroup/unified/b:c");
    assert_folder(UNIFIED CPU CPUSET, "3:cpuset:/a\n2:cpu,cpuacct:/b\n0::/c", "/cpu/b");
    assert_folder(CPU UNIFIED, "2:cpu,cpuacct:/b\n0::/c", "/cpu/b");
    assert_folder(UNIFIED, "2:cpu,cpuacct:/b\n0::/c", "unknown");
}

static void a_container_sees_a_part(G_GNUC_UNUSED void **state)
{
    assert_folder(CPU_OF_CONTAINER, "2:cpu,cpuacct:/docker/ab", "/my cpu");
    assert_folder(CPU_OF_CONTAINER, "2:cpu,cpuacct:/docker/ab/job", "/my cpu/job");
    assert_folder(CPU_OF_CONTAINER, "2:cpu,cpuacct:/docker/abc", "unknown");
    assert_folder(CPU_OF_CONTAINER CPU, "2:cpu,cpuacct:/docker/abc", "/cpu/docker/abc");
    assert_folder(UNIFIED, "0::/../other", "unknown");
}

static void absent_and_garbled_files_give_nothing(G_GNUC_UNUSED void **state)
{
    assert_folder(NULL, "0::/", "unknown");
    assert_folder(" - cgroup2\n1 2 - cgroup", "0::/", "unknown");
    assert_folder(UNIFIED, "0\n:", "unknown");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_controller_is_in_v1_or_else_in_v2),
        cmocka_unit_test(a_container_sees_a_part),
        cmocka_unit_test(absent_and_garbled_files_give_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
