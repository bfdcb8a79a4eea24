#include "base/processor.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LINE_BYTES = 256
};

static void take_line(struct processor *processor, const char *key, const char *value)
{
    if (g_str_equal(key, "vendor_id") && g_str_equal(value, "GenuineIntel"))
        processor->vendor = VENDOR_INTEL;
    else if (g_str_equal(key, "vendor_id") &&
             (g_str_equal(value, "AuthenticAMD") || g_str_equal(value, "HygonGenuine")))
        processor->vendor = VENDOR_AMD;
    else if (g_str_equal(key, "cpu family"))
        processor->family = (unsigned)strtoul(value, NULL, 10);
    else if (g_str_equal(key, "model"))
        processor->model = (unsigned)strtoul(value, NULL, 10);
}

struct processor processor_of_this_machine(void)
{
    struct processor processor = {0};
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return processor;
    /* An empty line ends the first CPU's description. */
    for (char line[LINE_BYTES]; fgets(line, sizeof line, file) && line[0] != '\n';) {
        g_auto(GStrv) words = g_strsplit(line, ":", 2);
        if (words[0] && words[1])
            take_line(&processor, g_strstrip(words[0]), g_strstrip(words[1]));
    }
    fclose(file);
    return processor;
}
