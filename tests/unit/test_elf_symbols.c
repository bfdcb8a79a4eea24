#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/units.h"
#include "binaries.h"

static const char *const layouts[] = {FIXTURES "pie", FIXTURES "fixed", FIXTURES "lld",   FIXTURES "gold",
                                      FIXTURES "now", FIXTURES "ibt",   FIXTURES "clang", FIXTURES "static"};

static void assert_name(const char *path, uint64_t address, const char *expected)
{
    struct symbol_table *table = table_of_file(path);
    if (strcmp(name_at(table, address), expected) != 0)
        fail_msg("%s has '%s' at %lx, not '%s'", path, name_at(table, address), address, expected);
    symbol_table_free(table);
}

static void assert_extent(const char *path, const char *truth_path, const char *truth_name, const char *name)
{
    g_autofree char *size =
        shell_output("nm -S %s | awk '$4 == \"%s\" { print $2 }'", truth_path, truth_name);
    uint64_t start = nm_address(truth_path, truth_name);
    struct symbol_table *table = table_of_file(path);
    assert_string_equal(name_at(table, start), name);
    assert_int_equal(symbol_table_find(table, start)->start, start);
    assert_int_equal(symbol_table_find(table, start)->size, g_ascii_strtoull(size, NULL, 16));
    symbol_table_free(table);
}

static void every_layout_agrees_with_nm(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        assert_extent(layouts[i], layouts[i], "outer", "outer");
        assert_extent(layouts[i], layouts[i], "file_local", "file_local");
        assert_extent(layouts[i], layouts[i], "__internal_name", "public_name");
    }
    assert_extent(FIXTURES "i386", FIXTURES "i386", "exported", "exported");
    assert_extent(FIXTURES "arm64", FIXTURES "arm64", "exported", "exported");
}

static void a_cold_piece_takes_the_public_name(void **state G_GNUC_UNUSED)
{
    assert_extent(FIXTURES "pie", FIXTURES "pie", "__internal_name.cold", "public_name.cold");
}

static void a_stripped_function_keeps_its_extent(void **state G_GNUC_UNUSED)
{
    assert_extent(FIXTURES "pie.stripped", FIXTURES "pie", "file_local", "");
}

static void mini_debug_info_names_a_stripped_file(void **state G_GNUC_UNUSED)
{
    assert_extent(FIXTURES "mini", FIXTURES "pie", "file_local", "file_local");
}

static void assert_stubs_agree_with_objdump(const char *path)
{
    g_autofree char *listing =
        shell_output("objdump -d %s | sed -n 's/^\\([0-9a-f]*\\) <\\([a-z_]*@plt\\)>:$/\\1 \\2/p'", path);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(listing), "\n", -1);
    assert_true(g_strv_length(lines) >= 2);
    for (size_t i = 0; lines[i]; i++) {
        char *name = NULL;
        uint64_t address = g_ascii_strtoull(lines[i], &name, 16);
        assert_name(path, address, name + 1);
        assert_name(path, address + 7, name + 1);
    }
}

static void stubs_agree_with_objdump(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (!g_str_has_suffix(layouts[i], "static"))
            assert_stubs_agree_with_objdump(layouts[i]);
    assert_stubs_agree_with_objdump(FIXTURES "pie.stripped");
    assert_stubs_agree_with_objdump(FIXTURES "i386");
}

static void an_indirect_stub_is_named_after_its_function(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        /* The last call in main is the one to dispatched(). */
        g_autofree char *target = shell_output("objdump --disassemble=main --no-show-raw-insn %s | awk '$2 "
                                               "== \"call\" { last = $3 } END { print last }'",
                                               layouts[i]);
        assert_name(layouts[i], g_ascii_strtoull(target, NULL, 16), "dispatched@plt");
    }
}

static void arm64_stubs_follow_their_relocations(void **state G_GNUC_UNUSED)
{
    g_autofree char *start =
        shell_output("readelf -SW " FIXTURES "arm64 | sed -n 's/.* \\.plt *PROGBITS *//p'");
    uint64_t first_stub = g_ascii_strtoull(start, NULL, 16) + 32;
    assert_name(FIXTURES "arm64", first_stub, "first_import@plt");
    assert_name(FIXTURES "arm64", first_stub + 15, "first_import@plt");
    assert_name(FIXTURES "arm64", first_stub + 16, "second_import@plt");
}

static void assert_assembly(const char *label, uint64_t offset, const char *whole, const char *stripped)
{
    uint64_t address = nm_address(FIXTURES "assembly", label) + offset;
    assert_name(FIXTURES "assembly", address, whole);
    assert_name(FIXTURES "assembly.stripped", address, stripped);
}

static void a_sizeless_symbol_never_names_its_neighbour(void **state G_GNUC_UNUSED)
{
    assert_assembly("sizeless", 15, "sizeless", "sizeless");
    assert_assembly("local_with_frame", 0, "local_with_frame", "");
    assert_assembly("frameless", 0, "frameless", "frameless");
    assert_assembly("frameless", 15, "frameless", "none");
    assert_assembly("local_frameless", 0, "local_frameless", "none");
}

static void a_second_entry_point_splits_a_function(void **state G_GNUC_UNUSED)
{
    assert_assembly("two_entries", 7, "two_entries", "two_entries");
    assert_assembly("two_entries", 8, "second_entry", "second_entry");
}

static void the_default_version_wins_without_its_suffix(void **state G_GNUC_UNUSED)
{
    assert_assembly("versioned_code", 0, "current", "current");
}

static void only_the_vdso_lends_a_name_to_a_jump_target(void **state G_GNUC_UNUSED)
{
    assert_assembly("body_of___vdso_time", 15, "__vdso_time", "__vdso_time");
    assert_assembly("body_of_tail_caller", 15, "body_of_tail_caller", "");
}

static void libc_has_its_public_names(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"malloc", "free", "write", "puts", "fopen", "nanosleep"};
    void *libc = dlopen("libc.so.6", RTLD_LAZY);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        Dl_info found;
        char *function = dlsym(libc, names[i]);
        assert_true(dladdr(function, &found));
        assert_name(found.dli_fname, (uint64_t)(function - (char *)found.dli_fbase), names[i]);
    }
    dlclose(libc);
    assert_name(FIXTURES "static", nm_address(FIXTURES "static", "__libc_malloc"), "malloc");
    assert_name(FIXTURES "static", nm_address(FIXTURES "static", "__libc_write"), "write");
}

static struct symbol_table *table_of_image(const void *image, size_t size, uint64_t file_size)
{
    int file = memfd_create("image", MFD_CLOEXEC);
    assert_int_equal(write(file, image, size), size);
    assert_int_equal(ftruncate(file, (off_t)file_size), 0);
    struct symbol_table *table = symbol_table_new();
    elf_symbols_read(file, add_to_table, table);
    close(file);
    return table;
}

static void the_running_vdso_is_named(void **state G_GNUC_UNUSED)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    size_t size = image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr);
    struct symbol_table *table = table_of_image(image, size, size);
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    const char *function = dlsym(vdso, "__vdso_clock_gettime");
    assert_string_equal(name_at(table, (uint64_t)(function - (const char *)image)), "__vdso_clock_gettime");
    symbol_table_free(table);
}

static void a_truncated_file_has_no_symbols(void **state G_GNUC_UNUSED)
{
    g_autofree char *image = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents(FIXTURES "pie", &image, &size, NULL));
    for (size_t kept = 0; kept < size; kept += 61) {
        struct symbol_table *table = table_of_image(image, kept, kept);
        assert_false(symbol_table_has_name(table, "main"));
        symbol_table_free(table);
    }
}

static long peak_memory_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void giant_claims_of_a_sparse_file_cost_no_memory(void **state G_GNUC_UNUSED)
{
    g_autofree char *image = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents(FIXTURES "pie", &image, &size, NULL));
    Elf64_Ehdr *header = (Elf64_Ehdr *)image;
    Elf64_Shdr *sections = (Elf64_Shdr *)(image + header->e_shoff);
    long before = peak_memory_kib();

    for (size_t i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB)
            sections[i].sh_size = sizeof(Elf64_Sym) * 64 * MIB;
    struct symbol_table *table = table_of_image(image, size, 4096 * MIB);
    assert_true(symbol_table_has_name(table, "puts@plt"));
    symbol_table_free(table);

    header->e_shnum = 0;
    sections[0].sh_size = 4 * MIB;
    symbol_table_free(table_of_image(image, size, 4096 * MIB));
    assert_in_range(peak_memory_kib() - before, 0, 64 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_agrees_with_nm),
        cmocka_unit_test(a_cold_piece_takes_the_public_name),
        cmocka_unit_test(a_stripped_function_keeps_its_extent),
        cmocka_unit_test(mini_debug_info_names_a_stripped_file),
        cmocka_unit_test(stubs_agree_with_objdump),
        cmocka_unit_test(an_indirect_stub_is_named_after_its_function),
        cmocka_unit_test(arm64_stubs_follow_their_relocations),
        cmocka_unit_test(a_sizeless_symbol_never_names_its_neighbour),
        cmocka_unit_test(a_second_entry_point_splits_a_function),
        cmocka_unit_test(the_default_version_wins_without_its_suffix),
        cmocka_unit_test(only_the_vdso_lends_a_name_to_a_jump_target),
        cmocka_unit_test(libc_has_its_public_names),
        cmocka_unit_test(the_running_vdso_is_named),
        cmocka_unit_test(a_truncated_file_has_no_symbols),
        cmocka_unit_test(giant_claims_of_a_sparse_file_cost_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
