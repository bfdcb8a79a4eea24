/* Whether a call that comes while another is open lies inside that one. */
#pragma once

#include "preload/threads.h"

/*
 * `mark` is in the frame of the open call, which returns to `outer_return`. False when longjmp has left that
 * frame. A call from the program's own callback is noted as a shortage.
 */
bool nesting_holds(struct calling_thread *thread, const volatile void *mark, const void *outer_return,
                   const void *return_address);
