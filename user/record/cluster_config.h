/* Recording as one task of a parallel job, or on behalf of a job's user. */
#pragma once

#include "base/account.h"

struct cluster_config {
    bool alone;    /* ignore the launcher */
    bool for_user; /* who is to own the output, and to see nothing of others in it */
    struct account account;
};
