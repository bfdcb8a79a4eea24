#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "record/containers.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "kubepods-besteffort-pod1b2c3d4e_5f60_7182_93a4_b5c6d7e8f901.slice"

static void each_runtime_names_its_container(G_GNUC_UNUSED void **state)
{
    const char *const names[] = {
        ID,
        "docker-" ID ".scope",
        "cri-containerd-" ID ".scope",
        POD ":cri-containerd:" ID,
        "crio-" ID ".scope",
        "crio-" ID,
        "libpod-" ID ".scope",
        "libpod-" ID,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *id = container_id_in(names[i]);
        assert_non_null(id);
        assert_string_equal(id, ID);
    }
}

static void monitors_pods_and_other_cgroups_are_no_containers(G_GNUC_UNUSED void **state)
{
    const char *const names[] = {
        "",
        ".scope",
        "system.slice",
        POD,
        "crio-conmon-" ID ".scope",
        "libpod-conmon-" ID ".scope",
        "a" ID,
        "var-lib-docker-containers-" ID "-mounts-shm.mount",
        &ID[1],
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_null(container_id_in(names[i]));
}

static void ids_are_taken_as_tools_print_them(G_GNUC_UNUSED void **state)
{
    const char *const typed[] = {"0123abcd", " 0123ABCD\r\n", "containerd://0123abcd", "cri-o://0123abcd"};
    for (size_t i = 0; i < G_N_ELEMENTS(typed); i++) {
        g_autofree char *id = container_id_normalize(typed[i], NULL);
        assert_non_null(id);
        assert_string_equal(id, "0123abcd");
    }
    const char *const refused[] = {"", "docker://", "my-app", ID "0"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        assert_null(container_id_normalize(refused[i], NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_runtime_names_its_container),
        cmocka_unit_test(monitors_pods_and_other_cgroups_are_no_containers),
        cmocka_unit_test(ids_are_taken_as_tools_print_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
