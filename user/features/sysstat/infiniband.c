/* The ports of RDMA devices, from /sys/class/infiniband. */
#include "base/kernel_files.h"
#include "features/sysstat/tables.h"

#define DEVICES "/sys/class/infiniband"
#define BYTES_PER_GIGABIT 125e6
#define SPEED_MAX_GIGABITS 1e6

enum {
    WORD_BYTES = 4
};

/* By the standard they stop at their maximum, but a driver's own may wrap. */
#define IB_COUNT(name, text) STAT_COUNTER("ib::" name, "#", text), STAT_32_BITS

static const struct series_member members[] = {
    [IB_RX_BYTES] = {STAT_COUNTER("ib::rx_bytes", "B", "received"), .modulus = (uint64_t)WORD_BYTES << 32},
    [IB_TX_BYTES] = {STAT_COUNTER("ib::tx_bytes", "B", "sent"), .modulus = (uint64_t)WORD_BYTES << 32},
    [IB_RX_PACKETS] = {IB_COUNT("rx_packets", "packets received")},
    [IB_TX_PACKETS] = {IB_COUNT("tx_packets", "packets sent")},
    [IB_TX_WAIT] = {IB_COUNT("tx_wait", "ticks in which it had data but could not send")},
    [IB_RX_ERRORS] = {IB_COUNT("rx_errors", "bad packets received")},
    [IB_TX_DISCARDS] = {IB_COUNT("tx_discards", "packets dropped before sending")},
    [IB_SYMBOL_ERRORS] = {IB_COUNT("symbol_errors", "errors on a lane")},
    [IB_LINK_RECOVERIES] = {IB_COUNT("link_recoveries", "times that the link was trained again")},
    [IB_LINK_DOWNS] = {IB_COUNT("link_downs", "times that the link went down")},
    [IB_OUT_OF_SEQUENCE] = {IB_COUNT("out_of_sequence", "packets received out of order")},
    [IB_SPEED] = {STAT_LEVEL("ib::speed", "B/s", "of the link")},
};

/* The first that exists gives a member. Soft-RoCE and EFA have only hw_counters, each under its own names. */
static const struct {
    const char *file;
    enum ib_member member;
    unsigned factor;
} counter_files[] = {
    {"counters/port_rcv_data", IB_RX_BYTES, WORD_BYTES},
    {"hw_counters/rcvd_bytes", IB_RX_BYTES, 1},
    {"hw_counters/rx_bytes", IB_RX_BYTES, 1},
    {"counters/port_xmit_data", IB_TX_BYTES, WORD_BYTES},
    {"hw_counters/sent_bytes", IB_TX_BYTES, 1},
    {"hw_counters/tx_bytes", IB_TX_BYTES, 1},
    {"counters/port_rcv_packets", IB_RX_PACKETS, 1},
    {"hw_counters/rcvd_pkts", IB_RX_PACKETS, 1},
    {"hw_counters/rx_pkts", IB_RX_PACKETS, 1},
    {"counters/port_xmit_packets", IB_TX_PACKETS, 1},
    {"hw_counters/sent_pkts", IB_TX_PACKETS, 1},
    {"hw_counters/tx_pkts", IB_TX_PACKETS, 1},
    {"counters/port_xmit_wait", IB_TX_WAIT, 1},
    {"counters/port_rcv_errors", IB_RX_ERRORS, 1},
    {"counters/port_xmit_discards", IB_TX_DISCARDS, 1},
    {"hw_counters/send_err", IB_TX_DISCARDS, 1},
    {"counters/symbol_error", IB_SYMBOL_ERRORS, 1},
    {"counters/link_error_recovery", IB_LINK_RECOVERIES, 1},
    {"counters/link_downed", IB_LINK_DOWNS, 1},
    {"hw_counters/link_downed", IB_LINK_DOWNS, 1},
    {"hw_counters/out_of_sequence", IB_OUT_OF_SEQUENCE, 1},
    {"hw_counters/out_of_seq_request", IB_OUT_OF_SEQUENCE, 1},
};

static void read_port(struct stat_reading *reading, const char *device, const char *port)
{
    g_autofree char *name = g_strconcat(device, ":", port, NULL);
    struct stat_item item = {.name = name};
    for (size_t i = 0; i < G_N_ELEMENTS(counter_files); i++) {
        const char *file = counter_files[i].file;
        uint64_t value = 0;
        if ((item.present & STAT_BIT(counter_files[i].member)) ||
            !stat_file_number(reading, NULL, &value, DEVICES "/%s/ports/%s/%s", device, port, file))
            continue;
        stat_add(&item, counter_files[i].member, value * counter_files[i].factor);
        if (value == UINT32_MAX && g_str_has_prefix(file, "counters/")) {
            g_autofree char *sentence = g_strdup_printf(
                "%s of %s has stopped at its maximum, and shows no rate until perfquery -R resets it.", file,
                name);
            reading->warn(reading->context, sentence);
        }
    }
    double gigabits = 0;
    if (item.present && stat_file_number(reading, &gigabits, NULL, DEVICES "/%s/ports/%s/rate", device, port))
        stat_add(&item, IB_SPEED, (uint64_t)(MIN(gigabits, SPEED_MAX_GIGABITS) * BYTES_PER_GIGABIT));
    stat_emit(reading, &item);
}

static void read_ports(struct stat_reading *reading)
{
    g_auto(GStrv) devices = kernel_folder_list("%s" DEVICES, reading->root);
    for (char **device = devices; *device; device++) {
        g_auto(GStrv) ports = kernel_folder_list("%s" DEVICES "/%s/ports", reading->root, *device);
        for (char **port = ports; *port; port++)
            read_port(reading, *device, *port);
    }
}

const struct stat_table ib_table = {SYSSTAT_IB, SERIES_OF_DEVICE, STAT_MEMBERS(members), .read = read_ports,
                                    .absence = DEVICES " has no port with counters"};
