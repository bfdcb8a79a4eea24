#include "record/iterator.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/io.h"

bool iterator_run(const struct bpf_link *link)
{
    AUTO_CLOSE int iterator = bpf_iter_create(bpf_link__fd(link));
    char nothing;
    ssize_t result = -1;
    /* The kernel pauses such an iterator now and then. */
    while (iterator >= 0 && (result = read(iterator, &nothing, 1)) < 0 && errno == EAGAIN)
        continue;
    return result == 0;
}
