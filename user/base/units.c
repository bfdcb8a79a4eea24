#include "base/units.h"

#include <math.h>
#include <string.h>

#include "base/message.h"

struct typed_unit {
    const char *spellings; /* each between spaces */
    double factor;
};

static const struct typed_unit time_units[] = {
    {" ns nsec ", 1},
    {" us usec µs μs ", 1e3},
    {" ms msec ", 1e6},
    {" s sec secs second seconds ", 1e9},
    {" m min mins minute minutes ", 60e9},
    {" h hr hour hours ", 3600e9},
    {" d day days ", 86400e9},
    {NULL, 0},
};

static const struct typed_unit size_units[] = {
    {" b byte bytes ", 1},  {" k kb kib ", 0x1p10}, {" m mb mib ", 0x1p20},
    {" g gb gib ", 0x1p30}, {" t tb tib ", 0x1p40}, {NULL, 0},
};

static const struct typed_unit count_units[] = {
    {" hz ", 1}, {" k khz ", 1e3}, {" m mhz ", 1e6}, {" g ", 1e9}, {NULL, 0},
};

static double unit_factor(const char *name, const struct typed_unit *units)
{
    g_autofree char *padded = g_strdup_printf(" %s ", name);
    for (; units->spellings && !strchr(name, ' '); units++)
        if (strstr(units->spellings, padded))
            return units->factor;
    return NAN;
}

static bool parse_scaled(const char *text, const struct typed_unit *units, double bare_factor,
                         const char *expected, double *value, GError **error)
{
    g_autofree char *lower = g_strstrip(g_ascii_strdown(text, -1));
    if (strchr(lower, ','))
        return fail(error, "'%s' has a comma, which could be a decimal or a thousands mark.\nGive %s.", text,
                    expected);
    char *unit = NULL;
    *value = g_ascii_strtod(lower, &unit);
    bool has_number = unit != lower;
    g_strchug(unit);
    *value *= *unit ? unit_factor(unit, units) : bare_factor;
    if (!has_number || isnan(*value))
        return fail(error, "'%s' is not understood.\nGive %s.", text, expected);
    if (*value < 0 || *value > 0x1p62)
        return fail(error, "'%s' is %s.\nGive %s.", text, *value < 0 ? "negative" : "too large", expected);
    return true;
}

bool units_parse_time(const char *text, uint64_t *nanoseconds, GError **error)
{
    double value = 0;
    if (!parse_scaled(text, time_units, 1e9, "a time such as 2.5, 20ms or 2m", &value, error))
        return false;
    *nanoseconds = (uint64_t)llround(value);
    return true;
}

bool units_parse_short_time(const char *text, uint64_t *nanoseconds, GError **error)
{
    if (!units_parse_time(text, nanoseconds, error))
        return false;
    g_autofree char *number = g_strstrip(g_strdup(text));
    return *nanoseconds == 0 || !units_is_bare_number(number) ||
           fail(error, "'%s' has no unit.\nGive %sus, %sms or %ss.", number, number, number, number);
}

bool units_parse_size(const char *text, uint64_t bare_bytes, uint64_t *bytes, GError **error)
{
    double value = 0;
    if (!parse_scaled(text, size_units, (double)bare_bytes, "a size such as 256K or 1.5GiB", &value, error))
        return false;
    *bytes = (uint64_t)llround(value);
    return true;
}

bool units_parse_count(const char *text, uint64_t *count, GError **error)
{
    double value = 0;
    if (!parse_scaled(text, count_units, 1, "a whole number such as 997 or 10k", &value, error))
        return false;
    if (fabs(value - round(value)) > 1e-6)
        return fail(error, "'%s' is not a whole number.\nLeave out the fraction.", text);
    *count = (uint64_t)llround(value);
    return true;
}

bool units_parse_choice(const char *text, const char *const *choices, int *index, GError **error)
{
    g_autofree char *word = g_strstrip(g_strdup(text));
    for (int i = 0; choices[i]; i++) {
        if (g_ascii_strcasecmp(word, choices[i]) == 0) {
            *index = i;
            return true;
        }
    }
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    return fail(error, "'%s' is not known.\nChoose one of: %s.", text, list);
}

bool units_is_bare_number(const char *text)
{
    char *end = NULL;
    g_ascii_strtod(text, &end);
    return end != text && !*end;
}

bool units_is_unit(const char *word)
{
    g_autofree char *lower = g_ascii_strdown(word, -1);
    return g_str_equal(word, "%") || !isnan(unit_factor(lower, time_units)) ||
           !isnan(unit_factor(lower, size_units)) || !isnan(unit_factor(lower, count_units));
}
