/* The fields of the entries about block requests. Append only. */
#pragma once

#include "block_records.h"

/* ENTRY_BLOCK_DEVICE, in the session's stream, has no fields: it says that requests were recorded. */

/* ENTRY_BLOCK_ISSUE; text: the device */
enum block_issue_field {
    ISSUE_REQUEST, /* no other request has this number until it is complete */
    ISSUE_OPERATION,
    ISSUE_BYTES,
    ISSUE_SECTOR,
    ISSUE_ISSUER,
    ISSUE_TID,
    ISSUE_QUEUED, /* nanoseconds since it was submitted; 0 when unknown */
};

/* ENTRY_BLOCK_COMPLETE */
enum block_complete_field {
    COMPLETE_REQUEST,
    COMPLETE_OUTCOME,
    COMPLETE_BYTES,
    COMPLETE_STATUS,
};
