#include "cli/doctor.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/message.h"
#include "base/text.h"
#include "record/findings.h"
#include "record/preflight.h"
#include "tools/doctor/capabilities.h"

static const char *const verdict_words[] = {
    [VERDICT_OK] = "ok",
    [VERDICT_LIMITED] = "limited",
    [VERDICT_UNKNOWN] = "unknown",
    [VERDICT_BLOCKED] = "BLOCKED",
};

static void print_finding(const struct machine_finding *finding)
{
    g_auto(GStrv) lines = g_strsplit(finding->text, "\n", -1);
    for (size_t i = 0; lines[i]; i++) {
        g_autofree char *line = text_printable(lines[i]);
        printf("%-8s %-20s %s\n", i == 0 ? verdict_words[finding->verdict] : "",
               i == 0 ? finding->subject : "", line);
    }
}

static const char *conclusion(bool possible)
{
    if (!possible)
        return "\nRecording is not possible: see the lines marked BLOCKED.";
    if (preflight_permits_bpf())
        return "\nRecording is possible, with BPF.";
    return "\nRecording is possible, without BPF: samples, stacks, switches and polled values, of a command "
           "or of\n"
           "your own process (-p). Other targets and sources take the privileges above.";
}

static int run_doctor(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    char **operands = command_parse(&doctor_command, argc, argv, NULL, NULL);
    if (operands[0]) {
        fail(&error, "doctor takes no arguments.\nTo record a program named doctor, put -- before it.");
        return command_failed(error, EXIT_USAGE);
    }

    g_autoptr(GArray) findings = findings_new();
    preflight_examine(findings);
    capabilities_examine(findings);
    for (guint i = 0; i < findings->len; i++)
        print_finding(&g_array_index(findings, struct machine_finding, i));
    bool possible = !findings_blocker(findings);
    puts(conclusion(possible));
    if (fflush(stdout) != 0) {
        fail(&error, "cannot write to standard output: %s.", g_strerror(errno));
        return command_failed(error, EXIT_FAILED);
    }
    return possible ? EXIT_SUCCESS : EXIT_FAILED;
}

static const struct option_spec *list_options(void)
{
    static const struct option_spec none;
    return &none;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "",
    .summary = "List what this machine can and cannot record, and why.",
    .options = list_options,
    .run = run_doctor,
};
