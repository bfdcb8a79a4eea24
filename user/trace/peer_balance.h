/*
 * What one rank has sent to another on a communicator, against what that one has received, whatever the tags.
 *
 * A total that mixes tags hides each tag's place in the order. But once all that was sent has been received,
 * every tag begins afresh. Such moments divide the two ranks' ends and totals into eras, which are numbered
 * from 1 and paired apart. Ranks without such a total have only era 0.
 */
#pragma once

#include "trace/mpi_log.h"

struct peer_balance;

/* Sets each `era`. The log's ends must keep their places from here on. */
struct peer_balance *peer_balance_new(struct mpi_log *log);

/* After the pairing: a surplus on one side is unmatched, even if nothing tells which ends it consists of. */
void peer_balance_find_unmatched(const struct peer_balance *balance);

void peer_balance_free(struct peer_balance *balance);
