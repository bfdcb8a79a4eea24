#include "convert/write.h"

void write_io_event(OTF2_EvtWriter *writer, OTF2_AttributeList *attributes, uint64_t time,
                    const struct track_event *event, const OTF2_MetricValue *operands)
{
    uint32_t handle = event->subject;
    uint64_t first = operands[0].unsigned_int;
    uint64_t second = operands[1].unsigned_int;
    uint64_t third = operands[2].unsigned_int;
    switch (event->kind) {
    case TRACK_IO_CREATE:
        OTF2_EvtWriter_IoCreateHandle(writer, attributes, time, handle, first, second, third);
        break;
    case TRACK_IO_DESTROY:
        OTF2_EvtWriter_IoDestroyHandle(writer, attributes, time, handle);
        break;
    case TRACK_IO_DUPLICATE:
        OTF2_EvtWriter_IoDuplicateHandle(writer, attributes, time, handle, first, second);
        break;
    case TRACK_IO_SEEK:
        OTF2_EvtWriter_IoSeek(writer, attributes, time, handle, (int64_t)first, second, third);
        break;
    case TRACK_IO_BEGIN:
        OTF2_EvtWriter_IoOperationBegin(writer, attributes, time, handle, first, second, third,
                                        operands[3].unsigned_int);
        break;
    case TRACK_IO_ISSUED:
        OTF2_EvtWriter_IoOperationIssued(writer, attributes, time, handle, first);
        break;
    case TRACK_IO_COMPLETE:
        OTF2_EvtWriter_IoOperationComplete(writer, attributes, time, handle, first, second);
        break;
    default:
        OTF2_EvtWriter_IoOperationCancelled(writer, attributes, time, handle, first);
    }
}

static void write_paradigms(struct definitions_writer *out)
{
    static const char *const names[IO_PARADIGMS][2] = {[IO_POSIX] = {"POSIX", "POSIX I/O"},
                                                       [IO_BLOCK] = {"block_io", "block layer I/O"},
                                                       [IO_MPI] = {"MPI-IO", "MPI I/O"}};
    for (int i = 0; i < IO_PARADIGMS; i++)
        OTF2_GlobalDefWriter_WriteIoParadigm(
            out->writer, i, write_string(out, names[i][0]), write_string(out, names[i][1]),
            i == IO_MPI ? OTF2_IO_PARADIGM_CLASS_PARALLEL : OTF2_IO_PARADIGM_CLASS_SERIAL,
            i == IO_MPI ? OTF2_IO_PARADIGM_FLAG_NONE : OTF2_IO_PARADIGM_FLAG_OS, 0, NULL, NULL, NULL);
}

void write_io_definitions(struct definitions_writer *out, const struct io_handles *handles)
{
    if (handles->all->len == 0)
        return;
    write_paradigms(out);
    for (guint i = 0; i < handles->files->len; i++)
        OTF2_GlobalDefWriter_WriteIoRegularFile(out->writer, i, g_array_index(handles->files, uint32_t, i),
                                                HOST_NODE);
    for (guint i = 0; i < handles->all->len; i++) {
        const struct io_handle *handle = &g_array_index(handles->all, struct io_handle, i);
        OTF2_GlobalDefWriter_WriteIoHandle(
            out->writer, i, handle->name, handle->file, handle->paradigm,
            handle->pre_created ? OTF2_IO_HANDLE_FLAG_PRE_CREATED : OTF2_IO_HANDLE_FLAG_NONE,
            pair_map_find(&handles->comms, handle->number, 0) - 1, OTF2_UNDEFINED_IO_HANDLE);
        if (handle->pre_created)
            OTF2_GlobalDefWriter_WriteIoPreCreatedHandleState(out->writer, i, handle->mode, handle->status);
    }
}
