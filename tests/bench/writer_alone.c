/* writer_alone DIR EVENTS: OTF2's writer with nothing else to do, which bounds any conversion. */
#include <err.h>
#include <otf2/otf2.h>
#include <stdlib.h>

enum {
    CONTEXTS = 100000,
    PERIOD_NS = 1003009
};

static OTF2_FlushType always_flush(void *context, OTF2_FileType type, OTF2_LocationRef location, void *caller,
                                   bool final)
{
    (void)context, (void)type, (void)location, (void)caller, (void) final;
    return OTF2_FLUSH;
}

static void check(OTF2_ErrorCode code)
{
    if (code != OTF2_SUCCESS)
        errx(1, "%s", OTF2_Error_GetDescription(code));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: writer_alone DIR EVENTS");
    OTF2_Archive *archive =
        OTF2_Archive_Open(argv[1], "traces", OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_EVENTS_DEFAULT,
                          OTF2_CHUNK_SIZE_DEFINITIONS_DEFAULT, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    const OTF2_FlushCallbacks callbacks = {.otf2_pre_flush = always_flush};
    check(OTF2_Archive_SetFlushCallbacks(archive, &callbacks, NULL));
    check(OTF2_Archive_SetSerialCollectiveCallbacks(archive));
    check(OTF2_Archive_OpenEvtFiles(archive));
    OTF2_EvtWriter *writer = OTF2_Archive_GetEvtWriter(archive, 0);
    uint64_t events = strtoull(argv[2], NULL, 10);
    for (uint64_t event = 0; event < events; event++)
        check(OTF2_EvtWriter_CallingContextSample(writer, NULL, event * PERIOD_NS, event % CONTEXTS, 2, 0));
    check(OTF2_Archive_CloseEvtWriter(archive, writer));
    check(OTF2_Archive_CloseEvtFiles(archive));
    check(OTF2_Archive_Close(archive));
    return 0;
}
