/* Go's execution traces. What is made of one must be a recording with no damaged chunk. */
#include "fuzz.h"
#include "import/go/go_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {.bytes = {(const char *)data, size}};
    if (!go_trace_starts(input.bytes))
        return 0;
    struct import_job job = {.input = &input};
    struct error *error = go_trace_convert(&job);
    if (!error)
        require_intact_recording(buffer_text(&job.packer.bytes));
    error_free(error);
    recording_packer_deinit(&job.packer);
    return 0;
}
