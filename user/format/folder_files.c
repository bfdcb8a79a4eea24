#include "format/folder_files.h"

#include <glib.h>
#include <unistd.h>

/* NULL unless the journal is a link that we would have made. */
static char *link_target(int folder)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d/" JOURNAL_FILE, folder);
    g_autofree char *target = g_file_read_link(link, NULL);
    g_autofree char *name = target ? g_path_get_basename(target) : NULL;
    return name && g_str_has_prefix(name, JOURNAL_ELSEWHERE_PREFIX) ? g_steal_pointer(&target) : NULL;
}

char *journal_storage(int folder)
{
    g_autofree char *target = link_target(folder);
    return target ? g_path_get_dirname(target) : g_strdup_printf("/proc/self/fd/%d", folder);
}

void journal_remove(int folder)
{
    g_autofree char *target = link_target(folder);
    g_autofree char *spare = g_strconcat(target ? target : JOURNAL_FILE, JOURNAL_SPARE_SUFFIX, NULL);
    unlinkat(folder, spare, 0);
    if (target)
        unlink(target);
    unlinkat(folder, JOURNAL_FILE, 0);
}
