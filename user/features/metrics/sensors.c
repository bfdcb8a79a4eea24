/* Temperatures, fans, voltages and power, as libsensors and its configuration present them. */
#include <math.h>
#include <sensors/error.h>
#include <sensors/sensors.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/message.h"
#include "features/metrics/config.h"
#include "record/polling/polled.h"

enum {
    MICRO = -6,
    CHIP_NAME_BYTES = 256
};

/* Of a feature's rows, the first that it has is taken. */
static const struct quantity {
    sensors_subfeature_type type;
    const char *description;
    const char *unit;
} quantities[] = {
    {SENSORS_SUBFEATURE_TEMP_INPUT, "temperature", "°C"},
    {SENSORS_SUBFEATURE_FAN_INPUT, "fan speed", "RPM"},
    {SENSORS_SUBFEATURE_IN_INPUT, "voltage", "V"},
    {SENSORS_SUBFEATURE_CURR_INPUT, "current", "A"},
    {SENSORS_SUBFEATURE_POWER_INPUT, "power", "W"},
    {SENSORS_SUBFEATURE_POWER_AVERAGE, "average power", "W"},
    {SENSORS_SUBFEATURE_ENERGY_INPUT, "energy", "J"},
    {SENSORS_SUBFEATURE_HUMIDITY_INPUT, "relative humidity", "%"},
};

struct sensor {
    const sensors_chip_name *chip;
    int subfeature;
    char *name;
    struct series_member member;
    struct series_class class;
    struct series *series;
    bool has_failed;
};

struct sensor_reader {
    struct series_log *log;
    GPtrArray *sensors;
    GString *unreadable;
};

static void read_sensors(void *state, G_GNUC_UNUSED enum poll_reason reason)
{
    const struct sensor_reader *reader = state;
    for (guint i = 0; i < reader->sensors->len; i++) {
        struct sensor *sensor = reader->sensors->pdata[i];
        double value = 0;
        if (sensors_get_value(sensor->chip, sensor->subfeature, &value) != 0) {
            if (!sensor->has_failed)
                series_log_notice(reader->log, "the sensor %s could not be read at times.", sensor->name);
            sensor->has_failed = true;
            continue;
        }
        uint64_t bits =
            sensor->member.kind == SERIES_COUNTER ? (uint64_t)llround(value * 1e6) : series_bits(value);
        /* A chip on a slow bus takes milliseconds. */
        series_put_at(sensor->series, clock_now(), &bits);
    }
}

static void add_sensor(struct sensor_reader *reader, const sensors_chip_name *chip,
                       const sensors_feature *feature, int subfeature, const struct quantity *quantity)
{
    char *label = sensors_get_label(chip, feature);
    char *name = g_strconcat(chip->prefix, "::", label ? label : feature->name, NULL);
    free(label);
    if (sensors_get_value(chip, subfeature, &(double){0}) != 0) {
        g_string_append_printf(reader->unreadable, "%s%s", reader->unreadable->len ? ", " : "", name);
        g_free(name);
        return;
    }
    bool counts = quantity->type == SENSORS_SUBFEATURE_ENERGY_INPUT;
    struct sensor *sensor = g_new(struct sensor, 1);
    *sensor = (struct sensor){
        .chip = chip,
        .subfeature = subfeature,
        .name = name,
        .member = {.name = name,
                   .description = quantity->description,
                   .unit = quantity->unit,
                   .kind = counts ? SERIES_COUNTER : SERIES_LEVEL,
                   .type = counts ? OTF2_TYPE_UINT64 : OTF2_TYPE_DOUBLE,
                   .exponent = counts ? MICRO : 0},
        .class = {.location = "sensors", .members = &sensor->member, .member_count = 1},
    };
    char chip_name[CHIP_NAME_BYTES] = "";
    sensors_snprintf_chip_name(chip_name, sizeof chip_name, chip);
    sensor->series = series_new(reader->log, &sensor->class,
                                (struct series_subject){.scope = SERIES_OF_DEVICE, .name = chip_name});
    g_ptr_array_add(reader->sensors, sensor);
}

static void add_feature(struct sensor_reader *reader, const sensors_chip_name *chip,
                        const sensors_feature *feature)
{
    for (size_t i = 0; i < G_N_ELEMENTS(quantities); i++) {
        const sensors_subfeature *subfeature = sensors_get_subfeature(chip, feature, quantities[i].type);
        if (subfeature) {
            add_sensor(reader, chip, feature, subfeature->number, &quantities[i]);
            return;
        }
    }
}

static void free_sensor(void *sensor)
{
    g_free(((struct sensor *)sensor)->name);
    g_free(sensor);
}

static void destroy(void *state)
{
    struct sensor_reader *reader = state;
    g_ptr_array_unref(reader->sensors);
    g_string_free(reader->unreadable, TRUE);
    g_free(reader);
    sensors_cleanup();
}

static void *create(struct poller_setup *setup, GError **error)
{
    int failure = sensors_init(NULL);
    if (failure) {
        fail(error,
             "cannot record sensors (-S): libsensors says: %s.\nCheck /etc/sensors3.conf and /etc/sensors.d "
             "with 'sensors'.",
             sensors_strerror(failure));
        return NULL;
    }
    struct sensor_reader *reader = g_new(struct sensor_reader, 1);
    *reader =
        (struct sensor_reader){setup->log, g_ptr_array_new_with_free_func(free_sensor), g_string_new(NULL)};
    int chip_number = 0;
    for (const sensors_chip_name *chip; (chip = sensors_get_detected_chips(NULL, &chip_number));) {
        int feature_number = 0;
        for (const sensors_feature *feature; (feature = sensors_get_features(chip, &feature_number));)
            add_feature(reader, chip, feature);
    }
    if (reader->sensors->len == 0) {
        fail(error, "cannot record sensors (-S): libsensors finds none that can be read (usual in a VM).\n"
                    "Load their drivers, which 'sensors-detect' names, or leave out -S.");
        g_clear_pointer(&reader, destroy);
    } else if (reader->unreadable->len) {
        message_notice("-S leaves out what cannot be read: %s.", reader->unreadable->str);
    }
    return reader;
}

static bool is_wanted(const struct record_config *config)
{
    return metric_config(config)->sensors;
}

const struct poller sensors_poller = {.name = "the sensors",
                                      .is_wanted = is_wanted,
                                      .create = create,
                                      .read = read_sensors,
                                      .destroy = destroy};
