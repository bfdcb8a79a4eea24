#include "preload/settings.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

struct preload_settings settings;

static uint64_t take_number(char **text)
{
    uint64_t number = strtoull(*text, text, 10);
    *text += **text == ',';
    return number;
}

void settings_read(void)
{
    char *text = getenv(PRELOAD_VARIABLE);
    if (!text || take_number(&text) != PRELOAD_VERSION)
        return;
    settings.recorder_uid = (uid_t)take_number(&text);
    settings.flags = (unsigned)take_number(&text);
    settings.least_ns = take_number(&text);
    size_t length = strlen(text);
    if (length > PRELOAD_SOCKET_BYTES)
        return;
    settings.address.sun_family = AF_UNIX;
    memcpy(settings.address.sun_path + 1, text, length);
    settings.address_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    settings.is_active = true;
}
