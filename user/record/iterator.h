/* BPF iterators that print nothing, and only send records or set marks. */
#pragma once

#include <bpf/libbpf.h>

/* False with errno. */
bool iterator_run(const struct bpf_link *link);
