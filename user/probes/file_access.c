#include "probes/file_access.h"

#include <fcntl.h>

#include "stacks/identity.h"

static const struct account *served; /* --for-user's */

void file_access_configure(const struct record_config *config)
{
    served = config->cluster.for_user ? &config->cluster.account : NULL;
}

int file_access_open(const char *path)
{
    return file_open_regular(AT_FDCWD, path);
}

int file_access_open_named(const char *path)
{
    if (served)
        account_borrow_for_files(served);
    int file = file_access_open(path);
    if (served)
        account_borrow_for_files(NULL);
    return file;
}
