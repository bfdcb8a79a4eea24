/* The process that a Score-P metric plugin runs in: this program, started again by the recorder. */
#pragma once

#define PLUGIN_HOST_WORD "--host-metric-plugin"

/* The arguments that follow that word. */
enum plugin_host_argument {
    HOST_PLUGIN,
    HOST_USER, /* "UID:GID" to become, "-" only to give up capabilities, or "+" to stay as we are */
    HOST_PATH,
    HOST_EVENTS, /* and all further ones */
};

int plugin_host_run(int argc, char **argv);
