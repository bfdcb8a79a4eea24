#include "preload/allowance.h"

#include <pthread.h>
#include <sys/param.h>

#include "format/preload.h"
#include "preload/clock.h"
#include "preload/settings.h"

enum {
    SECOND_NS = 1000000000,
    SHARE = 512,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t records;
static uint64_t topped_up_in; /* a second of the date */

RARE bool allowance_renew(struct allowance *allowance, uint64_t time)
{
    uint64_t date = clock_read_ns(CLOCK_REALTIME);
    pthread_mutex_lock(&lock);
    uint64_t seconds = MIN(date / SECOND_NS - topped_up_in, PRELOAD_RECORDS_SAVED);
    topped_up_in = date / SECOND_NS;
    records = MIN(records + (int64_t)seconds * PRELOAD_RECORDS_PER_S, PRELOAD_RECORDS_SAVED);
    int64_t share = MIN(records, SHARE - allowance->records);
    records -= share;
    pthread_mutex_unlock(&lock);
    allowance->records += share;
    allowance->next_try = allowance->records > 0 ? 0 : time + SECOND_NS - date % SECOND_NS;
    return allowance->records > 0;
}
