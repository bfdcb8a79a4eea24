/* The reader, on an archive of two hosts and three ranks that is written here with OTF2's own writer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <otf2/otf2.h>

#include "base/tree.h"
#include "trace/reader.h"

enum {
    RANKS = 3,
    REVERSED = 0, /* the communicator of the ranks 2, 1, 0 */
    BRIDGE,       /* between rank 0 and the ranks 1, 2 */
    LOCAL_BRIDGE = 7,
};

static OTF2_FlushType always_flush(G_GNUC_UNUSED void *data, G_GNUC_UNUSED OTF2_FileType type,
                                   G_GNUC_UNUSED OTF2_LocationRef location, G_GNUC_UNUSED void *caller,
                                   G_GNUC_UNUSED bool final)
{
    return OTF2_FLUSH;
}

/* Location N is rank 2 - N. Its ids of communicators go through a mapping table. */
static void write_location(OTF2_Archive *archive, uint64_t location)
{
    OTF2_EvtWriter *events = OTF2_Archive_GetEvtWriter(archive, location);
    OTF2_EvtWriter_MpiIsend(events, NULL, 10, 0, REVERSED, 5, 100, 77);
    OTF2_EvtWriter_MpiRecv(events, NULL, 20, 0, LOCAL_BRIDGE, 6, 200);
    OTF2_EvtWriter_MpiCollectiveEnd(events, NULL, 30, OTF2_COLLECTIVE_OP_BARRIER, REVERSED,
                                    OTF2_COLLECTIVE_ROOT_NONE, 0, 0);
    OTF2_Archive_CloseEvtWriter(archive, events);
    OTF2_DefWriter *local = OTF2_Archive_GetDefWriter(archive, location);
    OTF2_IdMap *map = OTF2_IdMap_Create(OTF2_ID_MAP_SPARSE, 1);
    OTF2_IdMap_AddIdPair(map, LOCAL_BRIDGE, BRIDGE);
    OTF2_DefWriter_WriteMappingTable(local, OTF2_MAPPING_COMM, map);
    OTF2_IdMap_Free(map);
    OTF2_Archive_CloseDefWriter(archive, local);
}

static void write_group(OTF2_GlobalDefWriter *out, uint32_t id, uint32_t count, const uint64_t *members)
{
    OTF2_GlobalDefWriter_WriteGroup(out, id, 0,
                                    id ? OTF2_GROUP_TYPE_COMM_GROUP : OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, count, members);
}

static void write_globals(OTF2_GlobalDefWriter *out)
{
    static const char *const names[] = {"cluster", "Alpha.example.org", "beta"};
    OTF2_GlobalDefWriter_WriteClockProperties(out, 1000000000, 0, 100, OTF2_UNDEFINED_TIMESTAMP);
    for (uint32_t i = 0; i < G_N_ELEMENTS(names); i++) {
        OTF2_GlobalDefWriter_WriteString(out, i, names[i]);
        OTF2_GlobalDefWriter_WriteSystemTreeNode(out, i, i, 0, i ? 0 : OTF2_UNDEFINED_SYSTEM_TREE_NODE);
        OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain(
            out, i, i ? OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY : OTF2_SYSTEM_TREE_DOMAIN_MACHINE);
    }
    for (uint32_t i = 0; i < RANKS; i++) {
        OTF2_GlobalDefWriter_WriteLocationGroup(out, i, 0, OTF2_LOCATION_GROUP_TYPE_PROCESS, i ? 2 : 1,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
        OTF2_GlobalDefWriter_WriteLocation(out, i, 0, OTF2_LOCATION_TYPE_CPU_THREAD, 3, i);
    }
    write_group(out, 0, RANKS, (uint64_t[]){2, 1, 0});
    write_group(out, 1, RANKS, (uint64_t[]){2, 1, 0});
    write_group(out, 2, 1, (uint64_t[]){0});
    write_group(out, 3, 2, (uint64_t[]){1, 2});
    OTF2_GlobalDefWriter_WriteComm(out, REVERSED, 0, 1, OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
    OTF2_GlobalDefWriter_WriteInterComm(out, BRIDGE, 0, 2, 3, REVERSED, OTF2_COMM_FLAG_NONE);
}

static char *folder;

static int open_archive(void **state)
{
    static const OTF2_FlushCallbacks flush = {.otf2_pre_flush = always_flush};
    folder = g_dir_make_tmp("reader-XXXXXX", NULL);
    OTF2_Archive *archive =
        OTF2_Archive_Open(folder, "traces", OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN, OTF2_CHUNK_SIZE_MIN,
                          OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    OTF2_Archive_SetFlushCallbacks(archive, &flush, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive);
    OTF2_Archive_SetProperty(archive, "TEST::COLOUR", "green", false);
    OTF2_Archive_OpenEvtFiles(archive);
    OTF2_Archive_OpenDefFiles(archive);
    for (uint64_t i = 0; i < RANKS; i++)
        write_location(archive, i);
    OTF2_Archive_CloseEvtFiles(archive);
    OTF2_Archive_CloseDefFiles(archive);
    write_globals(OTF2_Archive_GetGlobalDefWriter(archive));
    OTF2_Archive_Close(archive);
    *state = reader_open(folder, NULL);
    return *state ? 0 : -1;
}

static int remove_archive(void **state)
{
    reader_close(*state);
    tree_remove(folder);
    g_free(folder);
    return 0;
}

static void note_location(void *text, const struct trace_location *location)
{
    g_string_append_printf(text, "[%d %.4s]", location->rank, location->host);
}

static void note_peer(void *text, G_GNUC_UNUSED uint64_t time, const struct trace_mpi *mpi)
{
    g_string_append_printf(text, " %d", mpi->world_peer);
}

static void expect_visit(struct reader *reader, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const struct trace_visitor visitor = {.location_begin = note_location, .mpi = note_peer};
    assert_true(reader_visit(reader, &visitor, text, NULL));
    assert_string_equal(text->str, expected);
}

static void every_visit_gives_world_ranks(void **state)
{
    for (int visit = 0; visit < 3; visit++)
        expect_visit(*state, "[2 Alph] 2 0 -1[1 beta] 2 0 -1[0 beta] 2 1 -1");
    const struct trace *trace = reader_trace(*state);
    assert_int_equal(trace->warnings->len, 0);
    assert_int_equal(trace->rank_count, RANKS);
    assert_int_equal(trace->hosts->len, 2);
    assert_string_equal(reader_property(*state, "TEST::COLOUR"), "green");
    assert_null(reader_property(*state, "TEST::SHAPE"));
}

static void a_selection_must_match_each_list(void **state)
{
    struct trace_selection selection = {0};
    assert_true(trace_selection_add(&selection, SELECT_RANK, " 1 - 2", NULL));
    reader_select(*state, &selection);
    expect_visit(*state, "[2 Alph] 2 0 -1[1 beta] 2 0 -1");
    assert_true(trace_selection_add(&selection, SELECT_HOST, "gam*, ALPHA", NULL));
    reader_select(*state, &selection);
    expect_visit(*state, "[2 Alph] 2 0 -1");
    reader_select(*state, NULL);
    trace_selection_clear(&selection);
}

static void bad_lists_are_refused(G_GNUC_UNUSED void **state)
{
    static const char *const lists[] = {"", " ", "1,,2", "3-1", "-1", "1-", "one", "99999999999999999999"};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        struct trace_selection selection = {0};
        assert_false(trace_selection_add(&selection, SELECT_RANK, lists[i], NULL));
        trace_selection_clear(&selection);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_visit_gives_world_ranks),
        cmocka_unit_test(a_selection_must_match_each_list),
        cmocka_unit_test(bad_lists_are_refused),
    };
    return cmocka_run_group_tests(tests, open_archive, remove_archive);
}
