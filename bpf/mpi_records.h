/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What BPF, the preload library and the recorder share about MPI. */
#pragma once

#include "call_records.h"

#define MPI_FUNCTIONS_MAX 4096U /* of all libraries */
#define MPI_ARGUMENTS_MAX 12U
#define MPI_VARIABLES 10U
#define MPI_VARIABLE_NAME_WORDS 3U
#define MPI_VARIABLE_BYTES 96U

/* Stored in journals. A peer, root or tag, whatever the library's own numbers are. */
#define MPI_ANY (-1)
#define MPI_NOBODY (-2)

/* Stored in journals. Every other communicator's identity is a hash. */
enum {
    COMM_UNKNOWN,
    COMM_WORLD,
    COMM_SELF,
    COMM_FIRST_MADE,
};

enum mpi_abi {
    ABI_UNKNOWN,
    ABI_OPEN_MPI,
    ABI_MPICH,
};

/* Where a library has what its handles stand for. Addresses are the file's, until a process has its own. */
struct mpi_library {
    __u64 world; /* Open MPI: of a pointer to it, at first. MPICH: in a process only */
    __u64 self;
    __u64 finished_request; /* Open MPI: the one that stands for all that needed no waiting */
    __u64 comm_pool;        /* MPICH: of each pool's pointer to its first objects */
    __u64 type_pool;
    __u32 abi;
    __u32 rank_offset;
    __u32 group_offset; /* Open MPI: of the pointer to what has the size */
    __u32 size_offset;
    __u32 type_size_offset;
    __u32 saw_init; /* in a process only: so a communicator that is not known may join two groups */
};

enum mpi_action {
    ACTION_TIMED,
    ACTION_INIT,
    ACTION_TRANSFER,
    ACTION_COLLECTIVE,
    ACTION_START,
    ACTION_COMPLETE,
    ACTION_PROBE,
    ACTION_CANCEL,
    ACTION_FREE_REQUEST,
    ACTION_MAKE_COMM,
    ACTION_FREE_COMM,
    ACTION_MAKE_GROUP,
    /* BPF only times the rest. */
    ACTION_FINALIZE,
    ACTION_INIT_SESSION,
    ACTION_FINALIZE_SESSION,
    ACTION_PARTITION,
    ACTION_NEIGHBOURS,
    ACTION_JOIN_GROUPS,
    ACTION_MAKE_WINDOW,
    ACTION_FREE_WINDOW,
    ACTION_ACCESS,
    ACTION_FENCE,
    ACTION_SYNCHRONIZE,
    ACTION_OPEN_FILE,
    ACTION_CLOSE_FILE,
    ACTION_USE_FILE,
    ACTION_JOIN_ON_FILE, /* a collective call that moves no data itself */
    ACTION_NOTIFY,
    ACTIONS,
};

/* Stored in journals: append only. How a communicator was made. */
enum comm_maker {
    MAKER_NONE,
    MAKER_DUP,
    MAKER_SPLIT,
    MAKER_SPLIT_TYPE,
    MAKER_CREATE,
    MAKER_CREATE_GROUP,
    MAKER_CART,
    MAKER_CART_SUB,
    MAKER_GRAPH,
    MAKER_DIST_GRAPH,
    MAKER_FROM_GROUP,
    MAKER_INTERCOMM,
    MAKER_MERGE,
    MAKER_WINDOW, /* a window and a file each stand for a duplicate of their communicator */
    MAKER_FILE,
    MAKERS,
};

/* Among the variants of ACTION_MAKE_GROUP: its list has three integers for each range. */
#define GROUP_OF_RANGES 0x80U

enum mpi_side {
    SIDE_SEND,
    SIDE_RECEIVE,
};

/* What an argument means. The first ones exist for each side. */
enum mpi_parameter {
    AT_BUFFER, /* only where it may be MPI_IN_PLACE */
    AT_COUNT,
    AT_COUNTS,
    AT_TYPE,
    AT_TYPES,
    AT_PEER,
    AT_TAG,
    SIDE_PARAMETERS,
    AT_COMM = 2 * SIDE_PARAMETERS, /* or a window, a file or a session */
    AT_ROOT,
    AT_STATUSES,
    AT_REQUESTS,
    AT_NUMBER, /* of requests, dimensions or ranks */
    AT_LIST,   /* of integers; or a name */
    AT_FLAG,
    AT_LIST_LENGTH,
    AT_MESSAGE,
    AT_COLOUR, /* or a tag, a mode or an operation */
    AT_GROUP,
    AT_OTHER_GROUP,
    AT_MADE, /* a new handle, or one to free */
    MPI_PARAMETERS,
};

#define NO_ARGUMENT 15U

/* Whose buffer counts on one side of a collective, and whether it has a part for each rank. */
enum mpi_share {
    SHARE_ROOT = 1,
    SHARE_OTHERS = 2,
    SHARE_EACH = 4,
};

enum mpi_trait {
    TRAIT_PERSISTENT = 1,
    TRAIT_POLLS = 2,
    TRAIT_LARGE_COUNTS = 4,
    TRAIT_COLLECTIVE = 8, /* of a call on a file */
    TRAIT_SPLIT = 16,     /* either half of a split collective */
};

struct mpi_function {
    __u8 action;
    __u8 variant; /* OTF2's collective, an enum comm_maker, or what tells one way to make a group from another
                   */
    __u8 traits;
    __u8 shares[2];
    __u8 at[MPI_PARAMETERS];
    __u64 entry; /* the address of its probe */
    struct mpi_library library;
};

/* Stored in journals: append only. With a request, each is of a non-blocking operation. */
enum mpi_event_kind {
    /* At a call's beginning. */
    MPI_SENDING,
    MPI_RECEIVING,
    MPI_COLLECTING,
    /* At its end. */
    MPI_SENT,
    MPI_RECEIVED,
    MPI_COLLECTED,
    MPI_CANCELLED,
    MPI_LAPSED,    /* the request has ended unseen */
    MPI_COMM_MADE, /* a file's has the number of its I/O handle as `request` */
    MPI_WINDOW_FREED,
    MPI_LOCKED, /* `tag` is 1 for an exclusive lock; these three have MPI_ANY as the peer for all ranks */
    MPI_UNLOCKED,
    MPI_FLUSHED,
    /* At a call's beginning. */
    MPI_PUTTING,
    MPI_GETTING,
    MPI_ACCUMULATING,
    MPI_GIVEN,   /* the envelope of a call that may never return */
    MPI_COUNTED, /* the communicator of the tally that follows */
    /* At a call's end. With a peer, each opens an epoch; with MPI_ANY, it closes that of the other kind. */
    MPI_NOTIFYING, /* MPI_Win_post, MPI_Win_complete */
    MPI_NOTIFIED,  /* MPI_Win_start, MPI_Win_wait */
    MPI_EVENT_KINDS,
};

/* The one event of each operation that its total stands for. */
static inline int mpi_event_is_counted(__u64 kind)
{
    return kind == MPI_SENDING || kind == MPI_RECEIVED || kind == MPI_COLLECTED ||
           (kind >= MPI_PUTTING && kind <= MPI_ACCUMULATING);
}

/* Stored in journals: append only. */
enum mpi_event_flag {
    EVENT_FROM_STATUS = 1, /* otherwise a receive has what was posted */
    EVENT_MAY_BE_CANCELLED = 2,
    EVENT_IN_WORLD_ORDER = 4, /* the communicator's ranks are those of the world */
    EVENT_OF_SEND = 8,        /* with MPI_CANCELLED */
};

/* It stands alone, so that a journal needs nothing from those before it. */
struct mpi_event {
    __u64 comm;
    __u64 request;
    __u64 bytes;
    __u64 other; /* the bytes that a collective or an access received; a new communicator's parent */
    __s32 peer;  /* or root */
    __s32 tag;
    __u32 rank; /* the caller's, in the communicator */
    __u32 size;
    /* Of an intercommunicator, the size of its first group. Ranks then count through both. */
    __u32 first_side;
    __u32 peer_in_world; /* plus one; 0 when it is not known */
    __u8 kind;
    __u8 flags;
    __u8 collective;
    __u8 maker;
    __u8 is_persistent; /* these three are not journalled */
    __u8 is_active;
    __u8 ignores_status;
    __u8 unused;
};

struct mpi_event_record {
    struct record_header header;
    __u64 begin; /* of its call */
    __u32 tid;
    __u32 function;
    struct mpi_event event;
};

struct mpi_process_record {
    struct record_header header;
    __u32 pid;
    __u32 launcher; /* the pid, as we see it, of one that gives its job no name; or 0 */
    __u32 rank;
    __u32 size;                                        /* 0 while the library's are not known */
    char variables[MPI_VARIABLES][MPI_VARIABLE_BYTES]; /* NAME=VALUE, or empty */
};

struct probed_rank {
    struct mpi_process_record record;
    struct mpi_library library;
    __u64 last_request;
    __u32 serial;
    __u32 attempts; /* to find its world */
    __u32 is_reported;
};

struct mpi_settings {
    __u64 host; /* a hash of its name */
    __u32 profile;
    __u32 folds_polls;
    __u64 variable_names[MPI_VARIABLES][MPI_VARIABLE_NAME_WORDS]; /* each up to its = */
    __u64 variable_masks[MPI_VARIABLES][MPI_VARIABLE_NAME_WORDS];
};

#define HYDRA_PROXY "hydra_pmi_proxy"
#define LAUNCHER_DEPTH_MAX 8
