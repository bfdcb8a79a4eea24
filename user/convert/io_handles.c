#include "convert/io_handles.h"

void io_handles_init(struct io_handles *handles)
{
    *handles = (struct io_handles){.files = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                                   .all = g_array_new(FALSE, FALSE, sizeof(struct io_handle))};
}

void io_handles_clear(struct io_handles *handles)
{
    g_array_unref(handles->files);
    g_array_unref(handles->all);
    pair_map_clear(&handles->file_index);
    pair_map_clear(&handles->comms);
}

uint32_t io_handles_file(struct io_handles *handles, uint32_t path)
{
    uint32_t *slot = pair_map_claim(&handles->file_index, path, 0);
    if (!*slot)
        *slot = g_array_append_val(handles->files, path)->len;
    return *slot - 1;
}

uint32_t io_handles_add(struct io_handles *handles, const struct io_handle *handle)
{
    return g_array_append_vals(handles->all, handle, 1)->len - 1;
}
