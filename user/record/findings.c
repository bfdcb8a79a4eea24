#include "record/findings.h"

static void finding_clear(void *finding)
{
    g_free(((struct machine_finding *)finding)->text);
}

GArray *findings_new(void)
{
    GArray *findings = g_array_new(FALSE, FALSE, sizeof(struct machine_finding));
    g_array_set_clear_func(findings, finding_clear);
    return findings;
}

void findings_add(GArray *findings, const char *subject, enum verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct machine_finding finding = {subject, verdict, g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    g_array_append_val(findings, finding);
}

const struct machine_finding *findings_blocker(const GArray *findings)
{
    for (guint i = 0; i < findings->len; i++)
        if (g_array_index(findings, struct machine_finding, i).verdict == VERDICT_BLOCKED)
            return &g_array_index(findings, struct machine_finding, i);
    return NULL;
}
