#include "symbols/dwarf/debug_requests.h"

#include <elfutils/debuginfod.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "sandbox/sandbox.h"

#define REAL_PATH_PREFIX "real-path:"
#define DOWNLOAD_PREFIX "debuginfod:"

char *debug_request_real_path(const char *path)
{
    char real[PATH_MAX] = "";
    if (!sandbox_is_inside())
        return g_strdup(realpath(path, real) ? real : path);
    g_autofree char *request = g_strconcat(REAL_PATH_PREFIX, path, NULL);
    AUTO_CLOSE int answer = sandbox_open(request);
    return g_strdup(pread(answer, real, sizeof real - 1, 0) > 0 ? real : path);
}

/* Only descriptors can be sent to a sandbox. */
static int answer_real_path(const struct debug_server *server, const char *path)
{
    AUTO_CLOSE int file = server->open(server->context, path);
    g_autofree char *real = file_path_of(file);
    int answer = real ? memfd_create("path", MFD_CLOEXEC) : -1;
    if (answer >= 0 && !io_write_at(answer, real, strlen(real), 0))
        io_close(&answer);
    return answer;
}

static int is_overdue(debuginfod_client *client, G_GNUC_UNUSED long done, G_GNUC_UNUSED long total)
{
    return clock_now() > *(const uint64_t *)debuginfod_get_user_data(client);
}

static int download(const char *build_id)
{
    size_t digits = strspn(build_id, "0123456789abcdef");
    bool is_valid = digits > 0 && digits / 2 <= BUILD_ID_MAX && digits % 2 == 0 && !build_id[digits];
    debuginfod_client *client = is_valid ? debuginfod_begin() : NULL;
    if (!client)
        return -1;
    uint64_t deadline = clock_now() + DOWNLOAD_LIMIT_MS * NS_PER_MS;
    debuginfod_set_user_data(client, &deadline);
    debuginfod_set_progressfn(client, is_overdue);
    int file = debuginfod_find_debuginfo(client, (const unsigned char *)build_id, 0, NULL);
    debuginfod_end(client);
    /* A file that was just downloaded is still open for writing, which a sandbox must not get. */
    return file_reopen_regular(MAX(file, -1));
}

int debug_request_download(const struct file_identity *identity)
{
    g_autoptr(GString) request = g_string_new(DOWNLOAD_PREFIX);
    for (size_t i = 0; i < identity->build_id_size; i++)
        g_string_append_printf(request, "%02x", identity->build_id[i]);
    return sandbox_is_inside() ? sandbox_open(request->str)
                               : download(request->str + strlen(DOWNLOAD_PREFIX));
}

int debug_request_serve(void *context, const char *request)
{
    struct debug_server *server = context;
    if (g_str_has_prefix(request, REAL_PATH_PREFIX))
        return answer_real_path(server, request + strlen(REAL_PATH_PREFIX));
    if (!g_str_has_prefix(request, DOWNLOAD_PREFIX))
        return server->open(server->context, request);
    if (server->downloads_left == 0)
        return -1;
    server->downloads_left--;
    return download(request + strlen(DOWNLOAD_PREFIX));
}
