#include "trace/reader_guard.h"

#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/message.h"
#include "base/text.h"

enum {
    CPU_SECONDS_GRANTED = 2
};

static const int guarded_signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGPROF};
static struct sigaction saved_actions[G_N_ELEMENTS(guarded_signals)];
static OTF2_ErrorCallback saved_error_callback;
static char *last_words; /* NULL outside the guard */

static void give_up(int signal_number G_GNUC_UNUSED)
{
    ssize_t written G_GNUC_UNUSED = write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(EXIT_FAILED);
}

static OTF2_ErrorCode keep_quiet(void *data G_GNUC_UNUSED, const char *file G_GNUC_UNUSED,
                                 uint64_t line G_GNUC_UNUSED, const char *function G_GNUC_UNUSED,
                                 OTF2_ErrorCode code, const char *format G_GNUC_UNUSED,
                                 va_list arguments G_GNUC_UNUSED)
{
    return code;
}

static void install_handlers(void)
{
    saved_error_callback = OTF2_Error_RegisterCallback(keep_quiet, NULL);
    const struct sigaction action = {.sa_handler = give_up};
    for (size_t i = 0; i < G_N_ELEMENTS(guarded_signals); i++)
        sigaction(guarded_signals[i], &action, &saved_actions[i]);
}

void guard_begin(const char *path)
{
    g_autofree char *printable = text_printable(path);
    g_autofree char *earlier_words = last_words;
    last_words = g_strdup_printf(PROGRAM_NAME ": cannot read %s: it is too damaged for the OTF2 library.\n"
                                              "  Copy the archive again from its source, or record again.\n",
                                 printable);
    if (!earlier_words)
        install_handlers();
    guard_renew();
}

void guard_renew(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_GRANTED}, NULL);
}

bool guard_read_definitions(OTF2_Reader *reader, OTF2_GlobalDefReader *file, uint64_t expected)
{
    OTF2_ErrorCode status = OTF2_SUCCESS;
    uint64_t total = 0;
    /* At the end of a cut file libotf2 starts over on its last chunk, so the count must end the loop. */
    for (uint64_t count = GUARD_BATCH; status == OTF2_SUCCESS && count == GUARD_BATCH && total <= expected;
         total += count) {
        guard_renew();
        status = OTF2_Reader_ReadGlobalDefinitions(reader, file, GUARD_BATCH, &count);
    }
    OTF2_Reader_CloseGlobalDefReader(reader, file);
    return status == OTF2_SUCCESS && total == expected;
}

void guard_end(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(guarded_signals); i++)
        sigaction(guarded_signals[i], &saved_actions[i], NULL);
    OTF2_Error_RegisterCallback(saved_error_callback, NULL);
    g_clear_pointer(&last_words, g_free);
}
