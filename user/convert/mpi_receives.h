/* A receive on a track may be known only once the whole journal is replayed, so the writer asks again. */
#pragma once

#include <stdint.h>

struct mpi_envelope {
    uint32_t peer; /* a rank in the communicator; this and the tag may be OTF2_UNDEFINED_UINT32 */
    uint32_t tag;
    uint64_t bytes;
};

enum mpi_outcome {
    RECEIVE_KNOWN,
    RECEIVE_AS_POSTED,
    RECEIVE_CANCELLED, /* the program asked for that, and no send is left for it */
};

struct mpi_receives {
    /* Corrects the envelope where that is needed and can be done. `question` is the event's last operand. */
    enum mpi_outcome (*settle)(const void *state, uint64_t question, struct mpi_envelope *envelope);
    const void *state;
    uint32_t as_posted; /* the attribute of a receive that stays RECEIVE_AS_POSTED */
};
