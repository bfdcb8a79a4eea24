#include "features/metrics/msr_names.h"

#include <string.h>

#include "base/message.h"
#include "base/text.h"

static const struct msr known[] = {
    {"tsc", 0x10, false, 64, "time stamp counter"},
    {"apic_base", 0x1b, false, 0, "the local APIC's address and state"},
    {"smi_count", 0x34, false, 32, "system management interrupts (Intel)"},
    {"spec_ctrl", 0x48, false, 0, "controls of speculation"},
    {"platform_info", 0xce, true, 0, "base and least frequency ratios (Intel)"},
    {"mperf", 0xe7, false, 64, "cycles at the base frequency while not idle"},
    {"aperf", 0xe8, false, 64, "actual cycles while not idle"},
    {"perf_status", 0x198, false, 0, "current frequency ratio and voltage (Intel)"},
    {"perf_ctl", 0x199, false, 0, "requested frequency ratio (Intel)"},
    {"clock_modulation", 0x19a, false, 0, "clock modulation (Intel)"},
    {"therm_status", 0x19c, false, 0, "a core's temperature and throttling (Intel)"},
    {"misc_enable", 0x1a0, false, 0, "switches of features, turbo among them (Intel)"},
    {"temperature_target", 0x1a2, true, 0, "the temperature at which throttling starts (Intel)"},
    {"misc_feature_control", 0x1a4, false, 0, "switches of the prefetchers (Intel)"},
    {"turbo_ratio_limit", 0x1ad, true, 0, "highest frequency ratios (Intel)"},
    {"energy_perf_bias", 0x1b0, false, 0, "preference for speed or for saving energy (Intel)"},
    {"package_therm_status", 0x1b1, true, 0, "a package's temperature and throttling (Intel)"},
    {"pkg_c3_residency", 0x3f8, true, 64, "time in package C3 (Intel)"},
    {"pkg_c6_residency", 0x3f9, true, 64, "time in package C6 (Intel)"},
    {"core_c3_residency", 0x3fc, false, 64, "time in core C3 (Intel)"},
    {"core_c6_residency", 0x3fd, false, 64, "time in core C6 (Intel)"},
    {"rapl_power_unit", 0x606, true, 0, "units of the RAPL registers (Intel)"},
    {"pkg_c2_residency", 0x60d, true, 64, "time in package C2 (Intel)"},
    {"pkg_power_limit", 0x610, true, 0, "a package's power limits (Intel)"},
    {"pkg_energy_status", 0x611, true, 32, "a package's energy, in RAPL units (Intel)"},
    {"pkg_perf_status", 0x613, true, 32, "time throttled by the power limit, in RAPL units (Intel)"},
    {"dram_energy_status", 0x619, true, 32, "the memory's energy, in RAPL units (Intel)"},
    {"uncore_ratio_limit", 0x620, true, 0, "least and highest uncore frequency ratios (Intel)"},
    {"uncore_perf_status", 0x621, true, 0, "current uncore frequency ratio (Intel)"},
    {"pp0_energy_status", 0x639, true, 32, "the cores' energy, in RAPL units (Intel)"},
    {"pperf", 0x64e, false, 64, "productive cycles (Intel)"},
    {"hwp_request", 0x774, false, 0, "hints to hardware P-state control (Intel)"},
    {"amd_pstate_status", 0xc0010063, false, 0, "current P-state (AMD)"},
    {"amd_rapl_power_unit", 0xc0010299, true, 0, "units of the RAPL registers (AMD)"},
    {"amd_core_energy_status", 0xc001029a, false, 32, "a core's energy, in RAPL units (AMD)"},
    {"amd_pkg_energy_status", 0xc001029b, true, 32, "a package's energy, in RAPL units (AMD)"},
};

static const char *without_prefix(const char *text, const char *prefix)
{
    return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : text;
}

static bool refuse_name(const char *typed, const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(known)];
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        names[i] = known[i].name;
    g_autofree char *nearest = text_nearest(name, names, G_N_ELEMENTS(names));
    return fail(error, "'%s' is no known register.\n%s%s%sSee --list-msrs, or give an address such as 0x1b.",
                typed, nearest ? "Did you mean " : "", nearest ? nearest : "", nearest ? "? " : "");
}

/* Manuals write addresses as 1BH, and rdmsr takes 0x1b and 27. */
static bool parse_address(const char *text, uint64_t *address)
{
    const char *digits = without_prefix(text, "0x");
    g_autofree char *bare =
        g_strndup(digits, strlen(digits) - (digits == text && g_str_has_suffix(text, "h")));
    return g_ascii_string_to_unsigned(bare, g_str_equal(bare, text) ? 10 : 16, 0, UINT32_MAX, address, NULL);
}

static bool find(const char *typed, struct msr *msr, GError **error)
{
    g_autofree char *lower = g_strdelimit(g_ascii_strdown(typed, -1), "-", '_');
    const char *name = without_prefix(without_prefix(lower, "msr_"), "ia32_");
    uint64_t address = 0;
    bool is_address = parse_address(lower, &address);
    *msr = (struct msr){.address = (uint32_t)address, .description = "a model-specific register"};
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (is_address ? known[i].address == address : g_str_equal(known[i].name, name)) {
            *msr = known[i];
            return true;
        }
    }
    return is_address || refuse_name(typed, name, error);
}

static bool apply_modifier(const char *typed, struct msr *msr, GError **error)
{
    g_autofree char *word = g_strstrip(g_ascii_strdown(typed, -1));
    uint64_t bits = 64;
    if (g_str_equal(word, "package") || g_str_equal(word, "cpu"))
        msr->of_package = g_str_equal(word, "package");
    else if (g_str_equal(word, "raw"))
        msr->counter_bits = 0;
    else if (g_str_equal(word, "counter") ||
             (g_str_has_prefix(word, "counter") &&
              g_ascii_string_to_unsigned(word + strlen("counter"), 10, 1, 64, &bits, NULL)))
        msr->counter_bits = (unsigned)bits;
    else
        return fail(
            error,
            "':%s' is not understood.\nGive :cpu, :package, :raw, :counter or, with its bits, :counter32.",
            typed);
    return true;
}

static bool parse_one(const char *text, GArray *registers, GError **error)
{
    if (strchr(text, '='))
        return fail(error, "'%s' would set a register, and registers are only read.\nLeave out the value.",
                    text);
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    struct msr msr;
    if (!find(g_strstrip(parts[0]), &msr, error))
        return false;
    for (char **modifier = parts + 1; *modifier; modifier++)
        if (!apply_modifier(*modifier, &msr, error))
            return false;
    g_strlcpy(msr.name, text, sizeof msr.name);
    for (guint i = 0; i < registers->len; i++) {
        const struct msr *other = &g_array_index(registers, struct msr, i);
        if (other->address == msr.address && other->of_package == msr.of_package &&
            other->counter_bits == msr.counter_bits)
            return true;
    }
    g_array_append_val(registers, msr);
    return registers->len <= MSRS_MAX ||
           fail(error, "more than %d registers are named.\nName fewer.", MSRS_MAX);
}

bool msr_parse_list(const char *text, GArray *registers, GError **error)
{
    g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);
    bool has_one = false;
    for (char **word = words; *word; word++) {
        if (**word && !parse_one(*word, registers, error))
            return false;
        has_one |= **word != '\0';
    }
    return has_one || fail(error, "no register is given.\nSee --list-msrs.");
}

void msr_list(FILE *out)
{
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        fprintf(out, "%-23s %#-10x  %-7s  %-7s  %s\n", known[i].name, known[i].address,
                known[i].of_package ? "package" : "cpu", known[i].counter_bits ? "counter" : "raw",
                known[i].description);
}
