/* Network interfaces and protocols: what sar -n DEV, EDEV, TCP, ETCP, UDP and SOCK show. */
#include <string.h>

#include "features/sysstat/tables.h"

enum {
    BYTES_PER_MEGABIT = 125000
};

/* Some drivers count in 32 bits. */
#define NET_COUNTER(name, unit, text) STAT_COUNTER("net::" name, unit, text), STAT_32_BITS

static const struct series_member net_members[] = {
    [NET_RX_BYTES] = {NET_COUNTER("rx_bytes", "B", "received")},
    [NET_RX_PACKETS] = {NET_COUNTER("rx_packets", "#", "packets received")},
    [NET_RX_ERRORS] = {NET_COUNTER("rx_errors", "#", "bad packets received")},
    [NET_RX_DROPS] = {NET_COUNTER("rx_drops", "#", "received packets dropped")},
    [NET_RX_OVERRUNS] = {NET_COUNTER("rx_overruns", "#", "FIFO overruns in receiving")},
    [NET_RX_FRAME_ERRORS] = {NET_COUNTER("rx_frame_errors", "#", "malformed frames")},
    [NET_RX_MULTICASTS] = {NET_COUNTER("rx_multicasts", "#", "multicast packets received")},
    [NET_TX_BYTES] = {NET_COUNTER("tx_bytes", "B", "sent")},
    [NET_TX_PACKETS] = {NET_COUNTER("tx_packets", "#", "packets sent")},
    [NET_TX_ERRORS] = {NET_COUNTER("tx_errors", "#", "errors in sending")},
    [NET_TX_DROPS] = {NET_COUNTER("tx_drops", "#", "packets dropped before sending")},
    [NET_TX_OVERRUNS] = {NET_COUNTER("tx_overruns", "#", "FIFO errors in sending")},
    [NET_COLLISIONS] = {NET_COUNTER("collisions", "#", "collisions")},
    [NET_CARRIER_ERRORS] = {NET_COUNTER("carrier_errors", "#", "losses of the carrier in sending")},
    [NET_SPEED] = {STAT_LEVEL("net::speed", "B/s", "of the link; 0 when unknown")},
};

static uint64_t link_speed(struct stat_reading *reading, const struct stat_item *item)
{
    void *key = GSIZE_TO_POINTER(item->identity);
    void *known = NULL;
    uint64_t megabits = 0;
    if (g_hash_table_lookup_extended(reading->link_speeds, key, NULL, &known))
        return GPOINTER_TO_SIZE(known);
    stat_file_number(reading, NULL, &megabits, "/sys/class/net/%s/speed", item->name);
    g_hash_table_insert(reading->link_speeds, key, GSIZE_TO_POINTER(megabits * BYTES_PER_MEGABIT));
    return megabits * BYTES_PER_MEGABIT;
}

static void read_interface(struct stat_reading *reading, const char *line)
{
    static const struct stat_field columns[] = {
        {"", 0, NET_RX_BYTES, 1},      {"", 1, NET_RX_PACKETS, 1},      {"", 2, NET_RX_ERRORS, 1},
        {"", 3, NET_RX_DROPS, 1},      {"", 4, NET_RX_OVERRUNS, 1},     {"", 5, NET_RX_FRAME_ERRORS, 1},
        {"", 7, NET_RX_MULTICASTS, 1}, {"", 8, NET_TX_BYTES, 1},        {"", 9, NET_TX_PACKETS, 1},
        {"", 10, NET_TX_ERRORS, 1},    {"", 11, NET_TX_DROPS, 1},       {"", 12, NET_TX_OVERRUNS, 1},
        {"", 13, NET_COLLISIONS, 1},   {"", 14, NET_CARRIER_ERRORS, 1}, {0},
    };
    line += strspn(line, " ");
    size_t length = strcspn(line, ":\n");
    if (line[length] != ':')
        return;
    g_autofree char *name = g_strndup(line, length);
    struct stat_item item = {.name = name};
    stat_take_columns(&item, line + length, columns);
    /* An interface keeps its counters when it is renamed, perhaps to a name that another has just had. */
    bool has_index = (item.values[NET_RX_PACKETS] || item.values[NET_TX_PACKETS]) &&
                     stat_file_number(reading, NULL, &item.identity, "/sys/class/net/%s/ifindex", name);
    stat_add(&item, NET_SPEED, has_index ? link_speed(reading, &item) : 0);
    stat_emit(reading, &item);
}

static void read_interfaces(struct stat_reading *reading)
{
    for (const char *line = stat_file(reading, "/proc/net/dev"); line; line = stat_next_line(line))
        read_interface(reading, line);
}

const struct stat_table net_table = {SYSSTAT_NET,
                                     SERIES_OF_DEVICE,
                                     STAT_MEMBERS(net_members),
                                     .read = read_interfaces,
                                     .absence = "/proc/net/dev cannot be read",
                                     .hides_unused = true};

static const struct series_member protocol_members[] = {
    [TCP_ACTIVE_OPENS] = {STAT_COUNTER("tcp::active_opens", "#", "connections begun")},
    [TCP_PASSIVE_OPENS] = {STAT_COUNTER("tcp::passive_opens", "#", "connections accepted")},
    [TCP_FAILED_OPENS] = {STAT_COUNTER("tcp::failed_opens", "#", "attempts to connect that failed")},
    [TCP_RESETS] = {STAT_COUNTER("tcp::resets", "#", "established connections that were reset")},
    [TCP_SEGMENTS_IN] = {STAT_COUNTER("tcp::segments_in", "#", "segments received")},
    [TCP_SEGMENTS_OUT] = {STAT_COUNTER("tcp::segments_out", "#", "segments sent")},
    [TCP_RETRANSMITS] = {STAT_COUNTER("tcp::retransmits", "#", "segments sent again")},
    [UDP_IN] = {STAT_COUNTER("udp::datagrams_in", "#", "datagrams delivered")},
    [UDP_OUT] = {STAT_COUNTER("udp::datagrams_out", "#", "datagrams sent")},
    [UDP_NO_PORT] = {STAT_COUNTER("udp::no_port", "#", "datagrams that nothing listened for")},
    [UDP_ERRORS] = {STAT_COUNTER("udp::errors", "#", "datagrams dropped for another reason")},
    [SOCKETS_ALL] = {STAT_LEVEL("sockets::all", "#", "sockets in use")},
    [SOCKETS_TCP] = {STAT_LEVEL("sockets::tcp", "#", "TCP sockets in use")},
    [SOCKETS_UDP] = {STAT_LEVEL("sockets::udp", "#", "UDP sockets in use")},
    [SOCKETS_TIME_WAIT] = {STAT_LEVEL("sockets::time_wait", "#", "TCP sockets in TIME_WAIT")},
};

static void read_protocols(struct stat_reading *reading)
{
    /* Each line of numbers follows one of names, which holds none. */
    static const struct stat_field snmp[] = {
        {"Tcp", 4, TCP_ACTIVE_OPENS, 1}, {"Tcp", 5, TCP_PASSIVE_OPENS, 1},
        {"Tcp", 6, TCP_FAILED_OPENS, 1}, {"Tcp", 7, TCP_RESETS, 1},
        {"Tcp", 9, TCP_SEGMENTS_IN, 1},  {"Tcp", 10, TCP_SEGMENTS_OUT, 1},
        {"Tcp", 11, TCP_RETRANSMITS, 1}, {"Udp", 0, UDP_IN, 1},
        {"Udp", 1, UDP_NO_PORT, 1},      {"Udp", 2, UDP_ERRORS, 1},
        {"Udp", 3, UDP_OUT, 1},          {0},
    };
    static const struct stat_field sockets[] = {{"sockets", 0, SOCKETS_ALL, 1},
                                                {"TCP", 0, SOCKETS_TCP, 1},
                                                {"TCP", 2, SOCKETS_TIME_WAIT, 1},
                                                {"UDP", 0, SOCKETS_UDP, 1},
                                                {0}};
    struct stat_item item = {0};
    stat_take_lines(&item, stat_file(reading, "/proc/net/snmp"), snmp);
    stat_take_lines(&item, stat_file(reading, "/proc/net/sockstat"), sockets);
    stat_emit(reading, &item);
}

const struct stat_table protocol_table = {SYSSTAT_NET, SERIES_OF_HOST, STAT_MEMBERS(protocol_members),
                                          .read = read_protocols, .absence = "/proc/net cannot be read"};
