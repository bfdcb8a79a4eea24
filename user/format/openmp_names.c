#include "format/openmp_names.h"

#include <glib.h>
#include <string.h>

const char *const openmp_runtimes[] = {"libgomp", "libomp", "libiomp5", NULL};

/* Also as Python's wheels rename them, such as libgomp-a34b3233.so.1; but not libgomp's plugins. */
bool openmp_is_runtime(const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = 0; openmp_runtimes[i]; i++) {
        if (!g_str_has_prefix(name, openmp_runtimes[i]))
            continue;
        const char *rest = name + strlen(openmp_runtimes[i]);
        if (rest[0] == '-')
            rest += strspn(rest, "-0123456789abcdef");
        if (g_str_has_prefix(rest, ".so"))
            return true;
    }
    return false;
}
