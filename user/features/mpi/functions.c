#include "features/mpi/functions.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

/*
 * A signature has a letter for each argument, in the order of enum mpi_parameter, or a dot. Lower and upper
 * case are the sending and the receiving side: buffer, count, vector of counts, type, w for types, peer, tag.
 */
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

enum {
    ALL = SHARE_ROOT | SHARE_OTHERS,
    ALL_EACH = ALL | SHARE_EACH,
    ROOT_EACH = SHARE_ROOT | SHARE_EACH,
    NAME_BYTES_MAX = 64,
};

/* Each also has a non-blocking and a persistent form. */
static const struct collective {
    const char *name;
    const char *signature;
    OTF2_CollectiveOp operation;
    OTF2_RegionRole role;
    uint8_t shares[2];
} collectives[] = {
    {"Barrier", "m", OTF2_COLLECTIVE_OP_BARRIER, OTF2_REGION_ROLE_BARRIER, {0, 0}},
    {"Bcast", ".ctom", OTF2_COLLECTIVE_OP_BCAST, OTF2_REGION_ROLE_COLL_ONE2ALL, {SHARE_ROOT, SHARE_OTHERS}},
    {"Scatter", ".ctBCTom", OTF2_COLLECTIVE_OP_SCATTER, OTF2_REGION_ROLE_COLL_ONE2ALL, {ROOT_EACH, ALL}},
    {"Scatterv", ".v.tBCTom", OTF2_COLLECTIVE_OP_SCATTERV, OTF2_REGION_ROLE_COLL_ONE2ALL, {ROOT_EACH, ALL}},
    {"Gather", "bct.CTom", OTF2_COLLECTIVE_OP_GATHER, OTF2_REGION_ROLE_COLL_ALL2ONE, {ALL, ROOT_EACH}},
    {"Gatherv", "bct.V.Tom", OTF2_COLLECTIVE_OP_GATHERV, OTF2_REGION_ROLE_COLL_ALL2ONE, {ALL, ROOT_EACH}},
    {"Reduce", "..ct.om", OTF2_COLLECTIVE_OP_REDUCE, OTF2_REGION_ROLE_COLL_ALL2ONE, {ALL, SHARE_ROOT}},
    {"Allreduce", "..ct.m", OTF2_COLLECTIVE_OP_ALLREDUCE, OTF2_REGION_ROLE_COLL_ALL2ALL, {ALL, ALL}},
    {"Allgather", "bct.CTm", OTF2_COLLECTIVE_OP_ALLGATHER, OTF2_REGION_ROLE_COLL_ALL2ALL, {ALL, ALL_EACH}},
    {"Allgatherv", "bct.V.Tm", OTF2_COLLECTIVE_OP_ALLGATHERV, OTF2_REGION_ROLE_COLL_ALL2ALL, {ALL, ALL_EACH}},
    {"Alltoall", "bct.CTm", OTF2_COLLECTIVE_OP_ALLTOALL, OTF2_REGION_ROLE_COLL_ALL2ALL, {ALL_EACH, ALL_EACH}},
    {"Alltoallv",
     "bv.t.V.Tm",
     OTF2_COLLECTIVE_OP_ALLTOALLV,
     OTF2_REGION_ROLE_COLL_ALL2ALL,
     {ALL_EACH, ALL_EACH}},
    {"Alltoallw",
     "bv.w.V.Wm",
     OTF2_COLLECTIVE_OP_ALLTOALLW,
     OTF2_REGION_ROLE_COLL_ALL2ALL,
     {ALL_EACH, ALL_EACH}},
    {"Reduce_scatter",
     "..vt.m",
     OTF2_COLLECTIVE_OP_REDUCE_SCATTER,
     OTF2_REGION_ROLE_COLL_ALL2ALL,
     {ALL_EACH, ALL}},
    {"Reduce_scatter_block",
     "..ct.m",
     OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK,
     OTF2_REGION_ROLE_COLL_ALL2ALL,
     {ALL_EACH, ALL}},
    {"Scan", "..ct.m", OTF2_COLLECTIVE_OP_SCAN, OTF2_REGION_ROLE_COLL_OTHER, {ALL, ALL}},
    {"Exscan", "..ct.m", OTF2_COLLECTIVE_OP_EXSCAN, OTF2_REGION_ROLE_COLL_OTHER, {ALL, ALL}},
};

/* The first glob that matches counts. What only answers from memory, such as MPI_Comm_rank, has no row. */
static const struct function_row {
    const char *glob;
    const char *signature;
    enum mpi_action action;
    uint8_t traits;
    uint8_t variant;
    OTF2_RegionRole role; /* where the action does not tell */
} rows[] = {
    {"Init", "", ACTION_INIT, 0, 0, 0},
    {"Init_thread", "", ACTION_INIT, 0, 0, 0},
    {"Finalize", "", ACTION_TIMED, 0, 0, 0},
    {"Abort", "", ACTION_TIMED, 0, 0, 0},

    {"Send", ".ctpgm", ACTION_TRANSFER, 0, 0, 0},
    {"[BRS]send", ".ctpgm", ACTION_TRANSFER, 0, 0, 0},
    {"Isend", ".ctpgmr", ACTION_TRANSFER, 0, 0, 0},
    {"I[brs]send", ".ctpgmr", ACTION_TRANSFER, 0, 0, 0},
    {"Send_init", ".ctpgmr", ACTION_TRANSFER, TRAIT_PERSISTENT, 0, 0},
    {"[BRS]send_init", ".ctpgmr", ACTION_TRANSFER, TRAIT_PERSISTENT, 0, 0},
    {"Recv", ".CTPGms", ACTION_TRANSFER, 0, 0, 0},
    {"Irecv", ".CTPGmr", ACTION_TRANSFER, 0, 0, 0},
    {"Recv_init", ".CTPGmr", ACTION_TRANSFER, TRAIT_PERSISTENT, 0, 0},
    {"Mrecv", ".CTes", ACTION_TRANSFER, 0, 0, 0},
    {"Imrecv", ".CTer", ACTION_TRANSFER, 0, 0, 0},
    {"Sendrecv", ".ctpg.CTPGms", ACTION_TRANSFER, 0, 0, 0},
    {"Isendrecv", ".ctpg.CTPGmr", ACTION_TRANSFER, 0, 0, 0},
    {"Sendrecv_replace", ".ctpgPGms", ACTION_TRANSFER, 0, 0, 0},
    {"Isendrecv_replace", ".ctpgPGmr", ACTION_TRANSFER, 0, 0, 0},
    {"Probe", "PGms", ACTION_PROBE, 0, 0, 0},
    {"Iprobe", "PGmfs", ACTION_PROBE, TRAIT_POLLS, 0, 0},
    {"Mprobe", "PGmes", ACTION_PROBE, 0, 0, 0},
    {"Improbe", "PGmfes", ACTION_PROBE, TRAIT_POLLS, 0, 0},

    {"Start", "r", ACTION_START, 0, 0, 0},
    {"Startall", "nr", ACTION_START, 0, 0, 0},
    {"Wait", "rs", ACTION_COMPLETE, 0, 0, 0},
    {"Waitall", "nrs", ACTION_COMPLETE, 0, 0, 0},
    {"Waitany", "nrls", ACTION_COMPLETE, 0, 0, 0},
    {"Waitsome", "nrkls", ACTION_COMPLETE, 0, 0, 0},
    {"Test", "rfs", ACTION_COMPLETE, TRAIT_POLLS, 0, 0},
    {"Testall", "nrfs", ACTION_COMPLETE, TRAIT_POLLS, 0, 0},
    {"Testany", "nrlfs", ACTION_COMPLETE, TRAIT_POLLS, 0, 0},
    {"Testsome", "nrkls", ACTION_COMPLETE, TRAIT_POLLS, 0, 0},
    {"Request_get_status", ".f", ACTION_PROBE, TRAIT_POLLS, 0, 0},
    {"Cancel", "r", ACTION_CANCEL, 0, 0, 0},
    {"Request_free", "r", ACTION_FREE_REQUEST, 0, 0, 0},

    {"Comm_dup", "mz", ACTION_MAKE_COMM, 0, MAKER_DUP, 0},
    {"Comm_dup_with_info", "m.z", ACTION_MAKE_COMM, 0, MAKER_DUP, 0},
    {"Comm_idup", "mz", ACTION_MAKE_COMM, 0, MAKER_DUP, 0},
    {"Comm_idup_with_info", "m.z", ACTION_MAKE_COMM, 0, MAKER_DUP, 0},
    {"Comm_split", "mu.z", ACTION_MAKE_COMM, 0, MAKER_SPLIT, 0},
    {"Comm_split_type", "m...z", ACTION_MAKE_COMM, 0, MAKER_SPLIT_TYPE, 0},
    {"Comm_create", "mxz", ACTION_MAKE_COMM, 0, MAKER_CREATE, 0},
    {"Comm_create_group", "mxuz", ACTION_MAKE_COMM, 0, MAKER_CREATE_GROUP, 0},
    {"Cart_create", "mnl..z", ACTION_MAKE_COMM, 0, MAKER_CART, 0},
    {"Cart_sub", "mlz", ACTION_MAKE_COMM, 0, MAKER_CART_SUB, 0},
    {"Graph_create", "m....z", ACTION_MAKE_COMM, 0, MAKER_GRAPH, 0},
    {"Dist_graph_create", "m.......z", ACTION_MAKE_COMM, 0, MAKER_DIST_GRAPH, 0},
    {"Dist_graph_create_adjacent", "m........z", ACTION_MAKE_COMM, 0, MAKER_DIST_GRAPH, 0},
    {"Comm_free", "z", ACTION_FREE_COMM, 0, 0, 0},
    {"Comm_disconnect", "z", ACTION_FREE_COMM, 0, 0, 0},
    {"Intercomm_create", ".....z", ACTION_TIMED, 0, 0, 0},
    {"Intercomm_merge", "..z", ACTION_TIMED, 0, 0, 0},
    {"Comm_spawn*", "", ACTION_TIMED, 0, 0, 0},
    {"Comm_accept", "", ACTION_TIMED, 0, 0, 0},
    {"Comm_connect", "", ACTION_TIMED, 0, 0, 0},

    {"Comm_group", "mz", ACTION_MAKE_GROUP, 0, 0, 0},
    {"Group_incl", "xnlz", ACTION_MAKE_GROUP, 0, 1, 0},
    {"Group_excl", "xnlz", ACTION_MAKE_GROUP, 0, 2, 0},
    {"Group_range_incl", "xnlz", ACTION_MAKE_GROUP, 0, 1 | GROUP_OF_RANGES, 0},
    {"Group_range_excl", "xnlz", ACTION_MAKE_GROUP, 0, 2 | GROUP_OF_RANGES, 0},
    {"Group_union", "xyz", ACTION_MAKE_GROUP, 0, 3, 0},
    {"Group_intersection", "xyz", ACTION_MAKE_GROUP, 0, 4, 0},
    {"Group_difference", "xyz", ACTION_MAKE_GROUP, 0, 5, 0},

    {"Buffer_detach", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_POINT2POINT},
    {"Pready*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_POINT2POINT},
    {"Parrived", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_POINT2POINT},
    {"Neighbor_*[rlvw]", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_COLL_OTHER},
    {"Ineighbor_*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_COLL_OTHER},

    {"File_read*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO},
    {"File_write*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO},
    {"File_i[rw]*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO},
    {"File_sync", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO},
    {"File_open", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO_METADATA},
    {"File_close", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO_METADATA},
    {"File_delete", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO_METADATA},
    {"File_seek*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO_METADATA},
    {"File_preallocate", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO_METADATA},
    {"File_set_size", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO_METADATA},
    {"File_set_view", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_FILE_IO_METADATA},

    {"Put", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Get", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"R[pg][ue]t", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"*ccumulate", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Fetch_and_op", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Compare_and_swap", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_create", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_create_dynamic", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_allocate*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_free", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_fence", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_*lock*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_flush*", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_sync", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_post", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_start", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_complete", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_wait", "", ACTION_TIMED, 0, 0, OTF2_REGION_ROLE_RMA},
    {"Win_test", ".f", ACTION_PROBE, TRAIT_POLLS, 0, OTF2_REGION_ROLE_RMA},
};

static void read_signature(const char *signature, struct mpi_function *function)
{
    memset(function->at, NO_ARGUMENT, sizeof function->at);
    for (uint8_t i = 0; signature[i]; i++)
        if (signature[i] != '.')
            function->at[strchr(letters, signature[i]) - letters] = i;
    /* One buffer, or one count, may serve both sides. */
    uint8_t *receiving = function->at + SIDE_PARAMETERS;
    if (receiving[AT_TYPE] == NO_ARGUMENT && receiving[AT_TYPES] == NO_ARGUMENT)
        memcpy(receiving + AT_COUNT, function->at + AT_COUNT, AT_TYPES - AT_COUNT);
}

static bool cut_suffix(char *name, const char *suffix)
{
    bool has_suffix = g_str_has_suffix(name, suffix);
    if (has_suffix)
        name[strlen(name) - strlen(suffix)] = '\0';
    return has_suffix;
}

static const struct collective *find_collective(char *name, struct mpi_function *function)
{
    bool is_persistent = cut_suffix(name, "_init");
    bool is_immediate = !is_persistent && name[0] == 'I' && g_ascii_islower(name[1]);
    if (is_immediate) {
        name++;
        name[0] = g_ascii_toupper(name[0]);
    }
    for (const struct collective *row = collectives; row < collectives + G_N_ELEMENTS(collectives); row++) {
        if (strcmp(name, row->name) != 0)
            continue;
        g_autofree char *signature = g_strconcat(row->signature,
                                                 is_persistent  ? ".r"
                                                 : is_immediate ? "r"
                                                                : "",
                                                 NULL);
        read_signature(signature, function);
        function->action = ACTION_COLLECTIVE;
        function->variant = row->operation;
        function->traits |= is_persistent ? TRAIT_PERSISTENT : 0;
        memcpy(function->shares, row->shares, sizeof row->shares);
        return row;
    }
    return NULL;
}

/* OTF2_REGION_ROLE_UNKNOWN for one that is not probed. */
static OTF2_RegionRole look_up(const char *symbol, struct mpi_function *function)
{
    symbol += symbol[0] == 'P';
    char name[NAME_BYTES_MAX];
    /* Compilers name the parts of a function with a dot. */
    if (!g_str_has_prefix(symbol, "MPI_") || strchr(symbol, '.') ||
        g_strlcpy(name, symbol + strlen("MPI_"), sizeof name) >= sizeof name)
        return OTF2_REGION_ROLE_UNKNOWN;
    *function = (struct mpi_function){.traits = cut_suffix(name, "_c") ? TRAIT_LARGE_COUNTS : 0};
    for (const struct function_row *row = rows; row < rows + G_N_ELEMENTS(rows); row++) {
        if (fnmatch(row->glob, name, 0) != 0)
            continue;
        read_signature(row->signature, function);
        function->action = row->action;
        function->variant = row->variant;
        function->traits |= row->traits;
        bool is_point_to_point = row->action >= ACTION_TRANSFER && row->action <= ACTION_FREE_REQUEST;
        return row->role           ? row->role
               : is_point_to_point ? OTF2_REGION_ROLE_POINT2POINT
                                   : OTF2_REGION_ROLE_FUNCTION;
    }
    const struct collective *collective = find_collective(name, function);
    return collective ? collective->role : OTF2_REGION_ROLE_UNKNOWN;
}

bool mpi_function_find(const char *name, struct mpi_function *function)
{
    return look_up(name, function) != OTF2_REGION_ROLE_UNKNOWN;
}

OTF2_RegionRole mpi_function_role(const char *name)
{
    return look_up(name, &(struct mpi_function){0});
}
