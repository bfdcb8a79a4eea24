#include "preload/nesting.h"

#include <errno.h>
#include <unwind.h>

#include "preload/symbols.h"

struct mark_search {
    uintptr_t mark;
    uintptr_t owner; /* an address in the function whose frame has the mark */
    bool has_passed;
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *state)
{
    struct mark_search *search = state;
    search->has_passed = _Unwind_GetCFA(context) > search->mark;
    if (search->has_passed)
        return _URC_END_OF_STACK;
    search->owner = _Unwind_GetIP(context);
    return _URC_NO_REASON;
}

static bool share_file(const void *first, const void *second)
{
    return symbols_file_of(first) == symbols_file_of(second);
}

bool nesting_holds(struct calling_thread *thread, const volatile void *mark, const void *outer_return,
                   const void *return_address)
{
    const void **known = &thread->inner_callers[(uintptr_t)return_address % INNER_CALLERS];
    if (*known == return_address)
        return true;
    int error_number = errno;
    struct mark_search search = {.mark = (uintptr_t)mark};
    _Unwind_Backtrace(visit_frame, &search);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    bool holds = !search.has_passed || symbols_is_ours((const void *)search.owner);
    if (holds && share_file(return_address, outer_return))
        thread->ring.memory->shortages |= PRELOAD_IN_CALLBACK;
    else if (holds)
        *known = return_address;
    errno = error_number;
    return holds;
}
