/* Converting within the budget that a journal states, if it states one. */
#pragma once

#include "convert/convert.h"

/* As conversion_read() and conversion_write(), thinning until the archive fits. Clear it even on failure. */
enum fit_outcome {
    FIT_WRITTEN,
    FIT_UNREADABLE,
    FIT_UNWRITABLE,
};

enum fit_outcome fit_archive(struct conversion *conversion, int journal, const char *scratch_folder,
                             const char *folder, GError **error);
