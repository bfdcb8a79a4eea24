#include "tools/top/terminal_guard.h"

#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"

enum {
    HELD_BYTES_MOST = 1 << 20,
    READ_BYTES = 64 * 1024
};

struct watch {
    const struct termios *usual;
    const struct termios *drawing;
    int channel;
    int input;
    bool is_on_screen;
    GByteArray *held; /* NULL once released */
    size_t dropped;
};

static void print(const void *bytes, size_t size)
{
    fwrite(bytes, 1, size, stdout);
    fflush(stdout);
}

static void take_output(struct watch *watch)
{
    uint8_t bytes[READ_BYTES];
    ssize_t count = read(watch->input, bytes, sizeof bytes);
    if (count <= 0) {
        io_close(&watch->input);
    } else if (!watch->held) {
        print(bytes, (size_t)count);
    } else if (g_byte_array_append(watch->held, bytes, (guint)count)->len > HELD_BYTES_MOST) {
        watch->dropped += HELD_BYTES_MOST / 2;
        g_byte_array_remove_range(watch->held, 0, HELD_BYTES_MOST / 2);
    }
}

static void release(struct watch *watch)
{
    int waiting = 0;
    if (ioctl(watch->input, FIONREAD, &waiting) == 0 && waiting)
        take_output(watch);
    if (!watch->held)
        return;
    if (watch->dropped)
        printf(PROGRAM_NAME ": the first %zu bytes of the command's output are left out.\n", watch->dropped);
    print(watch->held->data, watch->held->len);
    g_clear_pointer(&watch->held, g_byte_array_unref);
}

static void restore_terminal(const struct watch *watch)
{
    print(SCREEN_LEAVE, strlen(SCREEN_LEAVE));
    /* A shell may have set its own modes by now. */
    struct termios now;
    if (tcgetattr(STDOUT_FILENO, &now) == 0 && now.c_lflag == watch->drawing->c_lflag &&
        now.c_iflag == watch->drawing->c_iflag)
        tcsetattr(STDOUT_FILENO, TCSANOW, watch->usual);
}

static void take_order(struct watch *watch)
{
    uint8_t order = 0;
    if (read(watch->channel, &order, 1) != 1) {
        if (watch->is_on_screen)
            restore_terminal(watch);
        release(watch);
        io_close(&watch->channel);
        return;
    }
    watch->is_on_screen = order == TERMINAL_GUARD_SCREEN_ENTERED;
    if (order == TERMINAL_GUARD_RELEASE)
        release(watch);
    send(watch->channel, &order, 1, MSG_NOSIGNAL);
}

/* It lasts as long as anyone may write, so that no child of the command meets a closed pipe. */
static _Noreturn void keep_watch(struct watch watch)
{
    setsid();
    close(STDIN_FILENO);
    close(STDERR_FILENO);
    watch.held = g_byte_array_new();
    while (watch.channel >= 0 || watch.input >= 0) {
        struct pollfd ready[] = {{watch.input, POLLIN, 0}, {watch.channel, POLLIN, 0}};
        poll(ready, G_N_ELEMENTS(ready), -1);
        if (ready[0].revents)
            take_output(&watch);
        if (ready[1].revents)
            take_order(&watch);
    }
    _exit(0);
}

bool terminal_guard_start(struct terminal_guard *guard, const struct termios *usual,
                          const struct termios *drawing)
{
    int channel[2] = {-1, -1};
    int output[2] = {-1, -1};
    bool has_ends =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) == 0 && pipe2(output, O_CLOEXEC) == 0;
    pid_t pid = has_ends ? fork() : -1;
    if (pid == 0) {
        close(channel[0]);
        close(output[1]);
        keep_watch((struct watch){usual, drawing, channel[1], output[0], .held = NULL});
    }
    io_close(&channel[1]);
    io_close(&output[0]);
    *guard = (struct terminal_guard){channel[0], output[1]};
    return pid > 0;
}

void terminal_guard_order(const struct terminal_guard *guard, enum terminal_guard_order order)
{
    uint8_t byte = order;
    if (send(guard->channel, &byte, 1, MSG_NOSIGNAL) == 1)
        TEMP_FAILURE_RETRY(read(guard->channel, &byte, 1));
}
