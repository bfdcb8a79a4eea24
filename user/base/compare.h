#pragma once

/* -1, 0 or 1, as sorting wants it. A difference could overflow. */
#define COMPARE(one, other) (((one) > (other)) - ((one) < (other)))
