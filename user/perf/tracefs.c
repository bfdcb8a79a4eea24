#include "perf/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/hints.h"
#include "base/kernel_files.h"
#include "base/message.h"

#define USUAL_MOUNT "/sys/kernel/tracing"

static int mount_detached(unsigned attributes)
{
    int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    int root = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
                   ? fsmount(context, FSMOUNT_CLOEXEC, attributes)
                   : -1;
    int error_number = errno;
    close(context);
    errno = error_number;
    return root;
}

int tracefs_open(GError **error)
{
    /* An existing mount serves users who may read it but lack the CAP_SYS_ADMIN to make their own. */
    int root = faccessat(AT_FDCWD, USUAL_MOUNT "/available_events", R_OK, AT_EACCESS) == 0
                   ? open(USUAL_MOUNT, O_PATH | O_DIRECTORY | O_CLOEXEC)
                   : mount_detached(MOUNT_ATTR_RDONLY);
    if (root < 0 && errno == ENODEV)
        fail(error, "cannot read the tracepoints: this kernel has no tracefs.\n"
                    "Boot one built with CONFIG_FTRACE.");
    else if (root < 0)
        fail(error,
             "cannot read the tracepoints: " USUAL_MOUNT
             " is not readable, and mounting tracefs failed (%s).%s",
             g_strerror(errno), HINT("\n", "run with sudo", "add CAP_SYS_ADMIN"));
    return root;
}

int tracefs_open_to_write(const char *name)
{
    g_autofree char *path = g_build_filename(USUAL_MOUNT, name, NULL);
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0
               ? open(USUAL_MOUNT, O_PATH | O_DIRECTORY | O_CLOEXEC)
               : mount_detached(0);
}

static char *read_below(int tracefs, const char *relative)
{
    return kernel_file_read("/proc/self/fd/%d/%s", tracefs, relative);
}

bool tracefs_find_id(int tracefs, const char *name, uint64_t *id)
{
    if (strpbrk(name, "/."))
        return false;
    g_autofree char *relative = g_strdelimit(g_strdup_printf("events/%s/id", name), ":", '/');
    g_autofree char *text = read_below(tracefs, relative);
    return text && g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, id, NULL);
}

char *tracefs_read_format(int tracefs, const char *name)
{
    g_autofree char *relative = g_strdelimit(g_strdup_printf("events/%s/format", name), ":", '/');
    return read_below(tracefs, relative);
}

void tracefs_add_names(int tracefs, GPtrArray *names)
{
    g_autofree char *text = read_below(tracefs, "available_events");
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    qsort(lines, g_strv_length(lines), sizeof(*lines), compare_strings);
    for (char **line = lines; *line; line++)
        g_ptr_array_add(names, g_strdup(*line));
}
