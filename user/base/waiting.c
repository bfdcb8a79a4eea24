#include "base/waiting.h"

enum {
    CHORE_INTERVAL_MS = 2
};

static _Thread_local struct {
    void (*run)(void *context);
    void *context;
} own_chore;

void waiting_set_chore(void (*chore)(void *context), void *context)
{
    own_chore.run = chore;
    own_chore.context = context;
}

int waiting_do_chore(int wanted_ms)
{
    if (!own_chore.run)
        return wanted_ms;
    own_chore.run(own_chore.context);
    return wanted_ms < CHORE_INTERVAL_MS ? wanted_ms : CHORE_INTERVAL_MS;
}
