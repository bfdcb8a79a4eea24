#include "base/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "base/message.h"

void account_from_ids(uid_t uid, gid_t gid, struct account *account)
{
    const struct passwd *entry = getpwuid(uid);
    *account = (struct account){uid, gid, g_strdup(entry ? entry->pw_name : NULL),
                                g_strdup(entry ? entry->pw_dir : NULL)};
}

static bool parse_id(const char *text, uint64_t *id)
{
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

bool account_from_name(const char *name, struct account *account, GError **error)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(name));
    const struct passwd *entry = getpwnam(trimmed);
    uint64_t uid = 0;
    if (!entry && !parse_id(trimmed, &uid))
        return fail(error,
                    "cannot run the command as '%s': there is no such user.\nGive -U a name from 'getent "
                    "passwd', or a number.",
                    name);
    entry = entry ? entry : getpwuid((uid_t)uid);
    account_from_ids(entry ? entry->pw_uid : (uid_t)uid, entry ? entry->pw_gid : (gid_t)uid, account);
    return true;
}

bool account_from_sudo(struct account *account)
{
    uint64_t uid = 0;
    uint64_t gid = 0;
    if (geteuid() != 0 || !parse_id(g_getenv("SUDO_UID"), &uid))
        return false;
    if (!parse_id(g_getenv("SUDO_GID"), &gid))
        return account_from_name(g_getenv("SUDO_UID"), account, NULL);
    account_from_ids((uid_t)uid, (gid_t)gid, account);
    return true;
}

void account_clear(struct account *account)
{
    g_clear_pointer(&account->name, g_free);
    g_clear_pointer(&account->home, g_free);
}

static bool join_groups(const struct account *account)
{
    return (account->name ? initgroups(account->name, account->gid) : setgroups(0, NULL)) == 0;
}

bool account_become(const struct account *account)
{
    if (!join_groups(account) || setgid(account->gid) != 0 || setuid(account->uid) != 0)
        return false;
    if (account->name) {
        g_setenv("HOME", account->home, TRUE);
        g_setenv("USER", account->name, TRUE);
        g_setenv("LOGNAME", account->name, TRUE);
    }
    return true;
}

void account_borrow_for_files(const struct account *account)
{
    int saved = errno;
    /* Root has no use for its own groups, so these stay. */
    if (account)
        join_groups(account);
    setfsgid(account ? account->gid : getegid());
    setfsuid(account ? account->uid : geteuid());
    errno = saved;
}
