#include "record/cluster/rendezvous.h"

#include <errno.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"

enum {
    /* Another rank may be between bind() and listen(). */
    ATTEMPTS = 500,
    PAUSE_US = 10000,
    STRANGERS_PER_CALL = 64,
};

struct address {
    struct sockaddr_un name;
    socklen_t size;
};

/* Containers may share a network namespace, and a pid means something only in its own. */
static struct address address_for(const char *key)
{
    struct stat pids = {0};
    stat("/proc/self/ns/pid", &pids);
    g_autofree char *whole =
        g_strdup_printf("%s %lu %u %s", g_get_host_name(), (unsigned long)pids.st_ino, geteuid(), key);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
    struct address address = {.name.sun_family = AF_UNIX};
    int length =
        g_snprintf(address.name.sun_path + 1, sizeof address.name.sun_path - 1, PROGRAM_NAME "/%s", digest);
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return address;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool is_our_user(int connection, pid_t *pid)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    bool known = getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    *pid = peer.pid;
    return known && peer.uid == geteuid() && peer.pid > 0;
}

int rendezvous_connect(const char *key, int *listener)
{
    struct address address = address_for(key);
    const struct sockaddr *name = (const struct sockaddr *)&address.name;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        *listener = new_socket();
        if (bind(*listener, name, address.size) != 0 || listen(*listener, SOMAXCONN) != 0)
            io_close(listener);
        int connection = new_socket();
        pid_t peer = 0;
        bool connected = connect(connection, name, address.size) == 0;
        if (connected && is_our_user(connection, &peer))
            return connection;
        io_close(&connection);
        io_close(listener);
        if (connected)
            break;
        g_usleep(PAUSE_US);
    }
    return -1;
}

int rendezvous_accept(int listener, pid_t *peer)
{
    for (int strangers = 0; strangers < STRANGERS_PER_CALL; strangers++) {
        int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection < 0 || is_our_user(connection, peer))
            return connection;
        close(connection);
    }
    return -1;
}

void note_send(int connection, struct note note)
{
    send(connection, &note, sizeof note, MSG_NOSIGNAL);
}

struct note note_receive(int connection)
{
    struct note note;
    ssize_t size = recv(connection, &note, sizeof note, 0);
    /* A peer that closes with a note unread is reported as a reset, ahead of what it had sent. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(connection, &note, sizeof note, 0);
    if (size == sizeof note)
        return note;
    return (struct note){.kind = size < 0 && errno == EAGAIN ? NOTE_NONE : NOTE_CLOSED};
}
