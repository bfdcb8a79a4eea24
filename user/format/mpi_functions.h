/*
 * The MPI functions that are recorded, and what their arguments mean. This one table gives the preload
 * library its wrappers, the uprobes their list, and the manual its own. What only answers from memory, such
 * as MPI_Comm_rank, has no row.
 *
 * A signature has a letter for each argument that matters, or a dot. Lower and upper case are the sending and
 * the receiving side: buffer, count, vector of counts, type, w for types, peer, tag (g). mpi_functions.c has
 * the other letters.
 */
#pragma once

#include <otf2/OTF2_Definitions.h>
#include <otf2/OTF2_Events.h>
#include <stdbool.h>

#include "mpi_records.h"

#define SHARE_ALL (SHARE_ROOT | SHARE_OTHERS)
#define SHARE_ALL_EACH (SHARE_ALL | SHARE_EACH)
#define SHARE_ROOT_EACH (SHARE_ROOT | SHARE_EACH)

/* ROW(name, signature, action, traits, variant, role, share of the sending side, of the receiving side) */
/* clang-format off */
#define ONE(ROW, name, signature, action, traits, variant, role) \
    ROW(name, signature, action, traits, variant, role, 0, 0)
#define LARGE(ROW, name, signature, action, traits, ...) \
    ROW(name, signature, action, traits, __VA_ARGS__) \
    ROW(name##_c, signature, action, (traits) | TRAIT_LARGE_COUNTS, __VA_ARGS__)
#define TWO(ROW, ...) LARGE(ROW, __VA_ARGS__, 0, 0)
#define TIMED(ROW, name, role) ONE(ROW, name, "", TIMED, 0, 0, role)
#define TRANSFER(ROW, name, signature, traits) TWO(ROW, name, signature, TRANSFER, traits, 0, POINT2POINT)
#define SEND(ROW, name, immediate) \
    TRANSFER(ROW, name, ".ctpgm", 0) \
    TRANSFER(ROW, immediate, ".ctpgmr", 0) \
    TRANSFER(ROW, name##_init, ".ctpgmr", TRAIT_PERSISTENT)
#define REQUESTS(ROW, name, signature, action, traits) ONE(ROW, name, signature, action, traits, 0, POINT2POINT)
#define THREE_FORMS(ROW, name, immediate, signature, action, ...) \
    LARGE(ROW, name, signature, action, 0, __VA_ARGS__) \
    LARGE(ROW, immediate, signature "r", action, 0, __VA_ARGS__) \
    LARGE(ROW, name##_init, signature ".r", action, TRAIT_PERSISTENT, __VA_ARGS__)
#define COLLECTIVE(ROW, name, immediate, signature, operation, ...) \
    THREE_FORMS(ROW, name, immediate, signature, COLLECTIVE, OTF2_COLLECTIVE_OP_##operation, __VA_ARGS__)
#define NEIGHBOURS(ROW, name, signature) \
    THREE_FORMS(ROW, Neighbor_##name, Ineighbor_##name, signature, NEIGHBOURS, 0, COLL_OTHER, 0, 0)
#define MAKER(ROW, name, signature, action, maker) ONE(ROW, name, signature, action, 0, MAKER_##maker, FUNCTION)
#define ACCESS(ROW, name, with_request, signature, kind) \
    TWO(ROW, name, signature, ACCESS, 0, kind, RMA) \
    TWO(ROW, with_request, signature "r", ACCESS, 0, kind, RMA)
#define SYNCHRONIZE(ROW, name, signature, kind) ONE(ROW, name, signature, SYNCHRONIZE, 0, kind, RMA)
#define NOTIFY(ROW, name, signature, kind) ONE(ROW, name, signature, NOTIFY, 0, kind, RMA)
#define FILE_SETTING(ROW, name) ONE(ROW, name, "m", JOIN_ON_FILE, 0, 0, FILE_IO_METADATA)
#define SPLIT_END(ROW, name) ONE(ROW, name, "m", JOIN_ON_FILE, TRAIT_SPLIT, 0, FILE_IO)
#define FILE_CALL(ROW, name, signature, traits, role) TWO(ROW, name, signature, USE_FILE, traits, role, FILE_IO)
#define FILE_CALLS(ROW, verb, role) \
    FILE_CALL(ROW, File_##verb, "m.cts", 0, role) \
    FILE_CALL(ROW, File_##verb##_at, "m..cts", 0, role) \
    FILE_CALL(ROW, File_##verb##_shared, "m.cts", 0, role) \
    FILE_CALL(ROW, File_##verb##_all, "m.cts", TRAIT_COLLECTIVE, role) \
    FILE_CALL(ROW, File_##verb##_at_all, "m..cts", TRAIT_COLLECTIVE, role) \
    FILE_CALL(ROW, File_##verb##_ordered, "m.cts", TRAIT_COLLECTIVE, role) \
    FILE_CALL(ROW, File_i##verb, "m.ctr", 0, role) \
    FILE_CALL(ROW, File_i##verb##_at, "m..ctr", 0, role) \
    FILE_CALL(ROW, File_i##verb##_shared, "m.ctr", 0, role) \
    FILE_CALL(ROW, File_i##verb##_all, "m.ctr", TRAIT_COLLECTIVE, role) \
    FILE_CALL(ROW, File_i##verb##_at_all, "m..ctr", TRAIT_COLLECTIVE, role) \
    FILE_CALL(ROW, File_##verb##_all_begin, "m.ct", TRAIT_COLLECTIVE | TRAIT_SPLIT, role) \
    FILE_CALL(ROW, File_##verb##_at_all_begin, "m..ct", TRAIT_COLLECTIVE | TRAIT_SPLIT, role) \
    FILE_CALL(ROW, File_##verb##_ordered_begin, "m.ct", TRAIT_COLLECTIVE | TRAIT_SPLIT, role) \
    SPLIT_END(ROW, File_##verb##_all_end) \
    SPLIT_END(ROW, File_##verb##_at_all_end) \
    SPLIT_END(ROW, File_##verb##_ordered_end)

#define MPI_WRAPPED_FUNCTIONS(ROW) \
    ONE(ROW, Init, "", INIT, 0, 0, FUNCTION) \
    ONE(ROW, Init_thread, "", INIT, 0, 0, FUNCTION) \
    ONE(ROW, Finalize, "", FINALIZE, 0, 0, FUNCTION) \
    ONE(ROW, Session_init, "..z", INIT_SESSION, 0, 0, FUNCTION) \
    ONE(ROW, Session_finalize, "z", FINALIZE_SESSION, 0, 0, FUNCTION) \
    TIMED(ROW, Abort, FUNCTION) \
    \
    SEND(ROW, Send, Isend) \
    SEND(ROW, Bsend, Ibsend) \
    SEND(ROW, Rsend, Irsend) \
    SEND(ROW, Ssend, Issend) \
    TRANSFER(ROW, Recv, ".CTPGms", 0) \
    TRANSFER(ROW, Irecv, ".CTPGmr", 0) \
    TRANSFER(ROW, Recv_init, ".CTPGmr", TRAIT_PERSISTENT) \
    TRANSFER(ROW, Mrecv, ".CTes", 0) \
    TRANSFER(ROW, Imrecv, ".CTer", 0) \
    TRANSFER(ROW, Sendrecv, ".ctpg.CTPGms", 0) \
    TRANSFER(ROW, Isendrecv, ".ctpg.CTPGmr", 0) \
    TRANSFER(ROW, Sendrecv_replace, ".ctpgPGms", 0) \
    TRANSFER(ROW, Isendrecv_replace, ".ctpgPGmr", 0) \
    REQUESTS(ROW, Psend_init, ".nctpgm.r", PARTITION, TRAIT_PERSISTENT | TRAIT_LARGE_COUNTS) \
    REQUESTS(ROW, Precv_init, ".nCTPGm.r", PARTITION, TRAIT_PERSISTENT | TRAIT_LARGE_COUNTS) \
    TIMED(ROW, Pready, POINT2POINT) \
    TIMED(ROW, Pready_range, POINT2POINT) \
    TIMED(ROW, Pready_list, POINT2POINT) \
    REQUESTS(ROW, Parrived, "..f", PROBE, TRAIT_POLLS) \
    TWO(ROW, Buffer_detach, "", TIMED, 0, 0, POINT2POINT) \
    REQUESTS(ROW, Probe, "PGms", PROBE, 0) \
    REQUESTS(ROW, Iprobe, "PGmfs", PROBE, TRAIT_POLLS) \
    REQUESTS(ROW, Mprobe, "PGmes", PROBE, 0) \
    REQUESTS(ROW, Improbe, "PGmfes", PROBE, TRAIT_POLLS) \
    REQUESTS(ROW, Start, "r", START, 0) \
    REQUESTS(ROW, Startall, "nr", START, 0) \
    REQUESTS(ROW, Wait, "rs", COMPLETE, 0) \
    REQUESTS(ROW, Waitall, "nrs", COMPLETE, 0) \
    REQUESTS(ROW, Waitany, "nrls", COMPLETE, 0) \
    REQUESTS(ROW, Waitsome, "nrkls", COMPLETE, 0) \
    REQUESTS(ROW, Test, "rfs", COMPLETE, TRAIT_POLLS) \
    REQUESTS(ROW, Testall, "nrfs", COMPLETE, TRAIT_POLLS) \
    REQUESTS(ROW, Testany, "nrlfs", COMPLETE, TRAIT_POLLS) \
    REQUESTS(ROW, Testsome, "nrkls", COMPLETE, TRAIT_POLLS) \
    REQUESTS(ROW, Request_get_status, ".f", PROBE, TRAIT_POLLS) \
    REQUESTS(ROW, Cancel, "r", CANCEL, 0) \
    REQUESTS(ROW, Request_free, "r", FREE_REQUEST, 0) \
    \
    ONE(ROW, Barrier, "m", COLLECTIVE, 0, OTF2_COLLECTIVE_OP_BARRIER, BARRIER) \
    ONE(ROW, Ibarrier, "mr", COLLECTIVE, 0, OTF2_COLLECTIVE_OP_BARRIER, BARRIER) \
    ONE(ROW, Barrier_init, "m.r", COLLECTIVE, TRAIT_PERSISTENT, OTF2_COLLECTIVE_OP_BARRIER, BARRIER) \
    COLLECTIVE(ROW, Bcast, Ibcast, ".ctom", BCAST, COLL_ONE2ALL, SHARE_ROOT, SHARE_OTHERS) \
    COLLECTIVE(ROW, Scatter, Iscatter, ".ctBCTom", SCATTER, COLL_ONE2ALL, SHARE_ROOT_EACH, SHARE_ALL) \
    COLLECTIVE(ROW, Scatterv, Iscatterv, ".v.tBCTom", SCATTERV, COLL_ONE2ALL, SHARE_ROOT_EACH, SHARE_ALL) \
    COLLECTIVE(ROW, Gather, Igather, "bct.CTom", GATHER, COLL_ALL2ONE, SHARE_ALL, SHARE_ROOT_EACH) \
    COLLECTIVE(ROW, Gatherv, Igatherv, "bct.V.Tom", GATHERV, COLL_ALL2ONE, SHARE_ALL, SHARE_ROOT_EACH) \
    COLLECTIVE(ROW, Reduce, Ireduce, "..ct.om", REDUCE, COLL_ALL2ONE, SHARE_ALL, SHARE_ROOT) \
    COLLECTIVE(ROW, Allreduce, Iallreduce, "..ct.m", ALLREDUCE, COLL_ALL2ALL, SHARE_ALL, SHARE_ALL) \
    COLLECTIVE(ROW, Allgather, Iallgather, "bct.CTm", ALLGATHER, COLL_ALL2ALL, SHARE_ALL, SHARE_ALL_EACH) \
    COLLECTIVE(ROW, Allgatherv, Iallgatherv, "bct.V.Tm", ALLGATHERV, COLL_ALL2ALL, SHARE_ALL, SHARE_ALL_EACH) \
    COLLECTIVE(ROW, Alltoall, Ialltoall, "bct.CTm", ALLTOALL, COLL_ALL2ALL, SHARE_ALL_EACH, SHARE_ALL_EACH) \
    COLLECTIVE(ROW, Alltoallv, Ialltoallv, "bv.t.V.Tm", ALLTOALLV, COLL_ALL2ALL, SHARE_ALL_EACH, SHARE_ALL_EACH) \
    COLLECTIVE(ROW, Alltoallw, Ialltoallw, "bv.w.V.Wm", ALLTOALLW, COLL_ALL2ALL, SHARE_ALL_EACH, SHARE_ALL_EACH) \
    COLLECTIVE(ROW, Reduce_scatter, Ireduce_scatter, "..vt.m", REDUCE_SCATTER, COLL_ALL2ALL, SHARE_ALL_EACH, \
               SHARE_ALL) \
    COLLECTIVE(ROW, Reduce_scatter_block, Ireduce_scatter_block, "..ct.m", REDUCE_SCATTER_BLOCK, COLL_ALL2ALL, \
               SHARE_ALL_EACH, SHARE_ALL) \
    COLLECTIVE(ROW, Scan, Iscan, "..ct.m", SCAN, COLL_OTHER, SHARE_ALL, SHARE_ALL) \
    COLLECTIVE(ROW, Exscan, Iexscan, "..ct.m", EXSCAN, COLL_OTHER, SHARE_ALL, SHARE_ALL) \
    NEIGHBOURS(ROW, allgather, ".ct.CTm") \
    NEIGHBOURS(ROW, allgatherv, ".ct.V.Tm") \
    NEIGHBOURS(ROW, alltoall, ".ct.CTm") \
    NEIGHBOURS(ROW, alltoallv, ".v.t.V.Tm") \
    NEIGHBOURS(ROW, alltoallw, ".v.w.V.Wm") \
    \
    MAKER(ROW, Comm_dup, "mz", MAKE_COMM, DUP) \
    MAKER(ROW, Comm_dup_with_info, "m.z", MAKE_COMM, DUP) \
    MAKER(ROW, Comm_idup, "mzr", MAKE_COMM, DUP) \
    MAKER(ROW, Comm_idup_with_info, "m.zr", MAKE_COMM, DUP) \
    MAKER(ROW, Comm_split, "mu.z", MAKE_COMM, SPLIT) \
    MAKER(ROW, Comm_split_type, "m...z", MAKE_COMM, SPLIT_TYPE) \
    MAKER(ROW, Comm_create, "mxz", MAKE_COMM, CREATE) \
    MAKER(ROW, Comm_create_group, "mxuz", MAKE_COMM, CREATE_GROUP) \
    MAKER(ROW, Cart_create, "mnl..z", MAKE_COMM, CART) \
    MAKER(ROW, Cart_sub, "mlz", MAKE_COMM, CART_SUB) \
    MAKER(ROW, Graph_create, "m....z", MAKE_COMM, GRAPH) \
    MAKER(ROW, Dist_graph_create, "m.......z", MAKE_COMM, DIST_GRAPH) \
    MAKER(ROW, Dist_graph_create_adjacent, "m........z", MAKE_COMM, DIST_GRAPH) \
    MAKER(ROW, Comm_create_from_group, ".l..z", JOIN_GROUPS, FROM_GROUP) \
    MAKER(ROW, Intercomm_create, "....uz", JOIN_GROUPS, INTERCOMM) \
    MAKER(ROW, Intercomm_create_from_groups, "....l..z", JOIN_GROUPS, INTERCOMM) \
    MAKER(ROW, Intercomm_merge, "m.z", JOIN_GROUPS, MERGE) \
    MAKER(ROW, Comm_spawn, "......z", JOIN_GROUPS, INTERCOMM) \
    MAKER(ROW, Comm_spawn_multiple, ".......z", JOIN_GROUPS, INTERCOMM) \
    MAKER(ROW, Comm_accept, "....z", JOIN_GROUPS, INTERCOMM) \
    MAKER(ROW, Comm_connect, "....z", JOIN_GROUPS, INTERCOMM) \
    ONE(ROW, Comm_free, "z", FREE_COMM, 0, 0, FUNCTION) \
    ONE(ROW, Comm_disconnect, "z", FREE_COMM, 0, 0, FUNCTION) \
    \
    TWO(ROW, Win_create, "....mz", MAKE_WINDOW, 0, MAKER_WINDOW, RMA) \
    TWO(ROW, Win_allocate, "...m.z", MAKE_WINDOW, 0, MAKER_WINDOW, RMA) \
    TWO(ROW, Win_allocate_shared, "...m.z", MAKE_WINDOW, 0, MAKER_WINDOW, RMA) \
    ONE(ROW, Win_create_dynamic, ".mz", MAKE_WINDOW, 0, MAKER_WINDOW, RMA) \
    ONE(ROW, Win_free, "z", FREE_WINDOW, 0, 0, RMA) \
    ACCESS(ROW, Put, Rput, ".ctp...m", MPI_PUTTING) \
    ACCESS(ROW, Get, Rget, ".CTp...m", MPI_GETTING) \
    ACCESS(ROW, Accumulate, Raccumulate, ".ctp....m", MPI_ACCUMULATING) \
    ACCESS(ROW, Get_accumulate, Rget_accumulate, ".ctBCTp...um", MPI_ACCUMULATING) \
    ONE(ROW, Fetch_and_op, ".Btp.um", ACCESS, 0, MPI_ACCUMULATING, RMA) \
    ONE(ROW, Compare_and_swap, "..Btp.m", ACCESS, 0, MPI_ACCUMULATING, RMA) \
    ONE(ROW, Win_fence, ".m", FENCE, 0, 0, RMA) \
    SYNCHRONIZE(ROW, Win_lock, "up.m", MPI_LOCKED) \
    SYNCHRONIZE(ROW, Win_lock_all, ".m", MPI_LOCKED) \
    SYNCHRONIZE(ROW, Win_unlock, "pm", MPI_UNLOCKED) \
    SYNCHRONIZE(ROW, Win_unlock_all, "m", MPI_UNLOCKED) \
    SYNCHRONIZE(ROW, Win_flush, "pm", MPI_FLUSHED) \
    SYNCHRONIZE(ROW, Win_flush_all, "m", MPI_FLUSHED) \
    SYNCHRONIZE(ROW, Win_flush_local, "pm", MPI_FLUSHED) \
    SYNCHRONIZE(ROW, Win_flush_local_all, "m", MPI_FLUSHED) \
    NOTIFY(ROW, Win_complete, "m", MPI_NOTIFYING) \
    TIMED(ROW, Win_sync, RMA) \
    NOTIFY(ROW, Win_post, "x.m", MPI_NOTIFYING) \
    NOTIFY(ROW, Win_start, "x.m", MPI_NOTIFIED) \
    NOTIFY(ROW, Win_wait, "m", MPI_NOTIFIED) \
    ONE(ROW, Win_test, "mf", NOTIFY, TRAIT_POLLS, MPI_NOTIFIED, RMA) \
    \
    ONE(ROW, File_open, "mlu.z", OPEN_FILE, 0, MAKER_FILE, FILE_IO_METADATA) \
    ONE(ROW, File_close, "z", CLOSE_FILE, 0, 0, FILE_IO_METADATA) \
    FILE_CALLS(ROW, read, IO_READ) \
    FILE_CALLS(ROW, write, IO_WRITE) \
    ONE(ROW, File_sync, "m", USE_FILE, TRAIT_COLLECTIVE, IO_FLUSH, FILE_IO) \
    TIMED(ROW, File_delete, FILE_IO_METADATA) \
    TIMED(ROW, File_seek, FILE_IO_METADATA) \
    FILE_SETTING(ROW, File_seek_shared) \
    FILE_SETTING(ROW, File_preallocate) \
    FILE_SETTING(ROW, File_set_atomicity) \
    FILE_SETTING(ROW, File_set_info) \
    FILE_SETTING(ROW, File_set_size) \
    FILE_SETTING(ROW, File_set_view)

/* A probe cannot ask for a group's members, so it follows how the group was made. */
#define MPI_PROBED_FUNCTIONS(ROW) \
    ONE(ROW, Comm_group, "mz", MAKE_GROUP, 0, 0, FUNCTION) \
    ONE(ROW, Group_incl, "xnlz", MAKE_GROUP, 0, 1, FUNCTION) \
    ONE(ROW, Group_excl, "xnlz", MAKE_GROUP, 0, 2, FUNCTION) \
    ONE(ROW, Group_range_incl, "xnlz", MAKE_GROUP, 0, 1 | GROUP_OF_RANGES, FUNCTION) \
    ONE(ROW, Group_range_excl, "xnlz", MAKE_GROUP, 0, 2 | GROUP_OF_RANGES, FUNCTION) \
    ONE(ROW, Group_union, "xyz", MAKE_GROUP, 0, 3, FUNCTION) \
    ONE(ROW, Group_intersection, "xyz", MAKE_GROUP, 0, 4, FUNCTION) \
    ONE(ROW, Group_difference, "xyz", MAKE_GROUP, 0, 5, FUNCTION)

#define MPI_ROW_NUMBER(name, ...) MPI_ROW_##name,
enum {
    MPI_WRAPPED_FUNCTIONS(MPI_ROW_NUMBER)
    MPI_WRAPPED_ROWS
};
/* clang-format on */

struct mpi_function_row {
    const char *name;
    const char *signature;
    uint8_t action;
    uint8_t traits;
    uint8_t variant;
    OTF2_RegionRole role;
    uint8_t shares[2];
};

/* The wrapped ones by their numbers, and then the others. A row without a name ends them. */
extern const struct mpi_function_row mpi_function_rows[];

/* Names may begin with MPI_ or PMPI_. NULL for a function that is not recorded. */
const struct mpi_function_row *mpi_function_row_find(const char *name);

/* Leaves the entry and the library 0. */
struct mpi_function mpi_function_of(const struct mpi_function_row *row);

/* MPI_Init and its like, and with `or_ends` also MPI_Finalize and its like. */
bool mpi_function_starts_up(const char *name, bool or_ends);
