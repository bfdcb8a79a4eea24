#include "record/probes/family.h"

#include "base/feature.h"

const struct probe_family *probe_family_at(unsigned index)
{
    unsigned count = 0;
    FOR_FEATURES_WITH (probe_family, feature)
        if (++count == index)
            return (*feature)->probe_family;
    return NULL;
}

unsigned probe_family_index(const struct probe_family *family)
{
    unsigned index = 1;
    while (index < PROBE_FAMILIES_MOST && probe_family_at(index) != family)
        index++;
    return index;
}
