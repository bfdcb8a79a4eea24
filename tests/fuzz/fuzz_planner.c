/*
 * Gives a binary to each job that reads one for probes. The recorder must take every plan that results.
 * With PLANNER_ANSWERS=FOLDER, the answers are also written there, as inputs for fuzz_plan_check.c.
 */
#include <sys/mman.h>

#include "base/io.h"
#include "features/mpi/recognition.h"
#include "fuzzer.h"
#include "plan_requests.h"
#include "record/probes/dynamic_info.h"
#include "record/probes/plan_check.h"
#include "record/probes/planner.h"
#include "sandbox/sandbox.h"

/* The linker puts this in the place of sandbox_run(), so that nested jobs run here, as inside a sandbox. */
GBytes *run_in_place(const struct sandbox_call *call, GError **error) __asm__("__wrap_sandbox_run");

GBytes *run_in_place(const struct sandbox_call *call, G_GNUC_UNUSED GError **error)
{
    g_autoptr(GBytes) request = g_bytes_new(call->request, call->request_size);
    return call->job->run(request, call->access.files);
}

static void save_answer(uint8_t kind, GBytes *answer)
{
    const char *folder = g_getenv("PLANNER_ANSWERS");
    if (!folder)
        return;
    g_autoptr(GByteArray) input = g_byte_array_prepend(g_bytes_unref_to_array(g_bytes_ref(answer)), &kind, 1);
    g_autofree char *path = g_strdup_printf("%s/%u-%08x", folder, kind, g_bytes_hash(answer));
    g_assert(g_file_set_contents(path, (const char *)input->data, input->len, NULL));
}

static void run_planner(enum plan_task task, unsigned kind, int file, size_t size)
{
    g_autoptr(GPtrArray) patterns = g_ptr_array_new();
    struct plan_request request = request_of_kind(kind, file, patterns);
    g_autoptr(GBytes) packed = plan_request_pack(task, &request);
    g_autoptr(GBytes) answer = planner_run(packed, &file);
    const char *refusal = NULL;
    struct probe_plan *plan = plan_unpack(answer, &request, task, &refusal);
    g_assert(plan);
    if (task == TASK_PLAN) {
        g_assert(refusal[0] || plan_is_valid(plan, &request, size));
        save_answer((uint8_t)kind, answer);
    }
    plan_free(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int file = memfd_create("input", MFD_CLOEXEC);
    g_assert(io_write_at(file, data, size, 0));
    for (unsigned kind = 0; kind < REQUEST_KINDS; kind++)
        run_planner(TASK_PLAN, kind, file, size);
    run_planner(TASK_LIST, ASKS_FOR_RETURN_PROBES, file, size);

    g_autoptr(GBytes) path = g_bytes_new_static(PATH_OF_INPUT, sizeof PATH_OF_INPUT);
    g_autoptr(GBytes) needed = dynamic_info_answer(path, &file);
    save_answer(REQUEST_KINDS, needed);
    g_bytes_unref(mpi_recognize(NULL, &file));
    return 0;
}
