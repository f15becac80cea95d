/* perf.data. What is made of one must be a recording with no damaged chunk. */
#include "fuzz.h"
#include "import/perf/perf_data.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {.bytes = {(const char *)data, size}};
    if (!perf_data_starts(input.bytes))
        return 0;
    struct import_job job = {.input = &input, .saved_ns = INT64_MAX / 4};
    struct error *error = perf_data_convert(&job);
    if (!error)
        require_intact_recording(buffer_text(&job.packer.bytes));
    error_free(error);
    recording_packer_deinit(&job.packer);
    return 0;
}
