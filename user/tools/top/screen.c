#include "tools/top/screen.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "tools/top/terminal_guard.h"

#define REVERSED "\033[7m"
#define BOLD "\033[1m"
#define PLAIN "\033[m"

enum {
    STANDARD_STREAMS = 3,
    USUAL_COLUMNS = 80,
    USUAL_LINES = 24,
    FRAME_LINES = 4, /* headline, notice, heading and keys */
    KEY_BYTES = 64,
    ESCAPE = 0x1b,
};

struct screen {
    struct terminal_guard guard;
    struct termios usual;
    struct termios drawing;
    int keys; /* -1 without a keyboard */
    int signals;
    int saved_streams[STANDARD_STREAMS]; /* while stand-ins have their numbers; otherwise -1 */
    bool is_entered;
    bool is_paused;
    struct page page;
    size_t page_rows;
    struct picture picture;
};

bool screen_is_possible(void)
{
    return isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

struct screen *screen_new(struct page page, GError **error)
{
    struct screen *screen = g_new(struct screen, 1);
    *screen = (struct screen){.saved_streams = {-1, -1, -1}, .page = page};
    tcgetattr(STDOUT_FILENO, &screen->usual);
    screen->drawing = screen->usual;
    screen->drawing.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    /* Ctrl-S would stop the recording with the drawing. */
    screen->drawing.c_iflag &= ~(tcflag_t)IXON;
    screen->drawing.c_cc[VMIN] = 1;
    screen->drawing.c_cc[VTIME] = 0;
    if (!terminal_guard_start(&screen->guard, &screen->usual, &screen->drawing)) {
        fail(error, "cannot start a process: %s.\nCheck ulimit -u and ulimit -n.", g_strerror(errno));
        g_free(screen);
        return NULL;
    }
    screen->keys = isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                        : open("/dev/tty", O_RDONLY | O_CLOEXEC);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    sigaddset(&set, SIGTSTP);
    sigaddset(&set, SIGCONT);
    sigprocmask(SIG_BLOCK, &set, NULL);
    screen->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return screen;
}

static void replace_stream(struct screen *screen, int stream, int stand_in)
{
    if (!isatty(stream))
        return;
    screen->saved_streams[stream] = fcntl(stream, F_DUPFD_CLOEXEC, STANDARD_STREAMS);
    dup2(stand_in, stream);
}

static void restore_streams(struct screen *screen)
{
    for (int stream = 0; stream < STANDARD_STREAMS; stream++) {
        if (screen->saved_streams[stream] >= 0)
            dup2(screen->saved_streams[stream], stream);
        io_close(&screen->saved_streams[stream]);
    }
}

void screen_shield(struct screen *screen, bool on)
{
    if (!on) {
        restore_streams(screen);
        return;
    }
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    replace_stream(screen, STDIN_FILENO, nothing);
    replace_stream(screen, STDOUT_FILENO, screen->guard.held_output);
    replace_stream(screen, STDERR_FILENO, screen->guard.held_output);
}

static void print(const char *text)
{
    fputs(text, stdout);
    fflush(stdout);
}

/* `text` is printable. The last column stays empty, where terminals differ on when to wrap. */
static void add_line(GString *frame, int number, const char *style, const char *text, int columns)
{
    g_string_append_printf(frame, "\033[%d;1H%s", number + 1, style);
    int used = 0;
    for (; *text && *text != '\n'; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        int width = g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
        if (used + width >= columns)
            break;
        used += width;
        g_string_append_unichar(frame, character);
    }
    if (g_str_equal(style, REVERSED))
        g_string_append_printf(frame, "%*s", columns - 1 - used, "");
    g_string_append(frame, PLAIN "\033[K");
}

static char *describe_keys(const struct screen *screen)
{
    const struct page *page = &screen->page;
    if (!screen->picture.headline)
        return g_strdup("q quit");
    return g_strdup_printf(
        "%s%s by %s   q quit  Tab %s  s sort  Space %s", screen->is_paused ? "PAUSED  " : "",
        top_view_names[page->view], page_sorted_column(page, &screen->picture),
        top_view_names[(page->view + 1) % TOP_VIEWS], screen->is_paused ? "go on" : "pause");
}

static void draw(struct screen *screen)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    int columns = size.ws_col ? size.ws_col : USUAL_COLUMNS;
    int lines = size.ws_row ? size.ws_row : USUAL_LINES;
    const struct picture *picture = &screen->picture;
    screen->page_rows = (size_t)MAX(lines - FRAME_LINES, 0);
    g_autofree char *table =
        picture->headline ? page_render(&screen->page, picture, screen->page_rows) : g_strdup("");
    g_autofree char *headline = text_printable(picture->headline ? picture->headline : "sampling...");
    g_autofree char *notice = text_printable(picture->notice ? picture->notice : "");
    g_autofree char *keys = describe_keys(screen);

    g_autoptr(GString) frame = g_string_new(NULL);
    add_line(frame, 0, BOLD, headline, columns);
    if (lines > 2)
        add_line(frame, 1, "", notice, columns);
    const char *row = table;
    for (int line = 2; line < lines - 1; line++) {
        add_line(frame, line, row == table && *row ? REVERSED : "", row, columns);
        row += strcspn(row, "\n");
        row += *row == '\n';
    }
    if (lines > 1)
        add_line(frame, lines - 1, REVERSED, keys, columns);
    print(frame->str);
}

static void take_terminal(struct screen *screen)
{
    /* In the background, this stops us until we are in the foreground. */
    tcsetattr(STDOUT_FILENO, TCSANOW, &screen->drawing);
    terminal_guard_order(&screen->guard, TERMINAL_GUARD_SCREEN_ENTERED);
    if (!screen->is_entered)
        print(SCREEN_ENTER);
    screen->is_entered = true;
    draw(screen);
}

static void return_terminal(struct screen *screen)
{
    if (!screen->is_entered)
        return;
    screen->is_entered = false;
    print(SCREEN_LEAVE);
    tcsetattr(STDOUT_FILENO, TCSANOW, &screen->usual);
    terminal_guard_order(&screen->guard, TERMINAL_GUARD_SCREEN_LEFT);
}

void screen_enter(struct screen *screen, int poller)
{
    epoll_ctl(poller, EPOLL_CTL_ADD, screen->keys, &(struct epoll_event){.events = EPOLLIN});
    epoll_ctl(poller, EPOLL_CTL_ADD, screen->signals, &(struct epoll_event){.events = EPOLLIN});
    replace_stream(screen, STDERR_FILENO, screen->guard.held_output);
    take_terminal(screen);
}

static void let_stop(int how)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    pthread_sigmask(how, &stop, NULL);
}

void screen_leave(struct screen *screen)
{
    return_terminal(screen);
    restore_streams(screen);
    terminal_guard_order(&screen->guard, TERMINAL_GUARD_RELEASE);
    let_stop(SIG_UNBLOCK);
}

void screen_free(struct screen *screen)
{
    screen_leave(screen);
    io_close(&screen->guard.held_output);
    io_close(&screen->guard.channel);
    io_close(&screen->keys);
    io_close(&screen->signals);
    picture_clear(&screen->picture);
    g_free(screen);
}

void screen_show(struct screen *screen, struct picture picture)
{
    if (screen->is_paused) {
        picture_clear(&picture);
        return;
    }
    picture_clear(&screen->picture);
    screen->picture = picture;
    draw(screen);
}

/* A group that no shell controls is not stopped, and goes straight on. */
static void suspend(struct screen *screen)
{
    return_terminal(screen);
    raise(SIGTSTP);
    let_stop(SIG_UNBLOCK);
    let_stop(SIG_BLOCK);
}

/* Cursor keys come as ESC [ or ESC O, and then a letter or a number and a tilde. */
static char next_key(const char **at)
{
    static const struct {
        const char *sequence;
        char key;
    } sequences[] = {{"A", 'k'}, {"B", 'j'},  {"C", '\t'}, {"D", '\t'},
                     {"H", 'g'}, {"1~", 'g'}, {"5~", '<'}, {"6~", '>'}};
    char first = *(*at)++;
    if (first != ESCAPE || (**at != '[' && **at != 'O'))
        return g_ascii_tolower(first);
    const char *sequence = ++*at;
    *at += strspn(*at, "0123456789;");
    *at += **at != '\0';
    for (size_t i = 0; i < G_N_ELEMENTS(sequences); i++)
        if (g_str_has_prefix(sequence, sequences[i].sequence))
            return sequences[i].key;
    return '\0';
}

static void obey(struct screen *screen, char key)
{
    struct page *page = &screen->page;
    size_t step = key == 'j' || key == 'k' ? 1 : screen->page_rows;
    if (key == '\t' || key == 'f' || key == 't')
        page->view = key == '\t' ? (page->view + 1) % TOP_VIEWS : key == 'f' ? TOP_FUNCTIONS : TOP_THREADS;
    if (key == 's')
        page_next_order(page);
    if (key && strchr("\tftsg", key))
        page->first_row = 0;
    else if (key == 'j' || key == '>')
        page->first_row += step;
    else if (key == 'k' || key == '<')
        page->first_row -= MIN(step, page->first_row);
    else if (key == ' ')
        screen->is_paused = !screen->is_paused && screen->picture.headline;
}

bool screen_tend(struct screen *screen)
{
    for (struct signalfd_siginfo received;
         read(screen->signals, &received, sizeof received) == sizeof received;) {
        if (received.ssi_signo == SIGTSTP)
            suspend(screen);
        take_terminal(screen);
    }
    if (poll(&(struct pollfd){screen->keys, POLLIN, 0}, 1, 0) <= 0)
        return true;
    char typed[KEY_BYTES + 1] = "";
    if (read(screen->keys, typed, KEY_BYTES) <= 0)
        return false;
    for (const char *at = typed; *at;) {
        char key = next_key(&at);
        if (key == 'q')
            return false;
        obey(screen, key);
    }
    draw(screen);
    return true;
}
