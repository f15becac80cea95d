#include "import/import.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "import/go/go_trace.h"
#include "import/perf/perf_data.h"

enum {
    IDENTIFYING_SIZE = 64 << 10
};

static const struct importer {
    bool (*recognises)(struct text bytes);
    struct error *(*convert)(struct import_job *job);
} importers[] = {{go_trace_starts, go_trace_convert}, {perf_data_starts, perf_data_convert}};

static const struct importer *find_importer(struct text bytes)
{
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        if (importers[i].recognises(bytes))
            return &importers[i];
    return NULL;
}

struct error *import_convert(struct input *input, const char *path, enum import_depth depth)
{
    const struct importer *importer = find_importer(input->bytes);
    if (!importer)
        return NULL;
    struct stat status;
    struct import_job job = {
        .input = input,
        .depth = depth,
        .saved_ns = input->mapped && stat(path, &status) == 0 ? timespec_ns(status.st_mtim)
                                                              : clock_ns(CLOCK_REALTIME),
        /* The same file gives the same recording. */
        .packer.recording_id =
            hash_pair(hash_bytes(input->bytes.start, LESSER(input->bytes.length, IDENTIFYING_SIZE)),
                      input->bytes.length)};
    struct error *error = importer->convert(&job);
    struct error *change = mapped_files_verify(input->bytes);
    if (change)
        error_free(TAKE(error));
    input_deinit(input);
    *input = (struct input){0};
    if (!error && !change) {
        *input = (struct input){.bytes = buffer_text(&job.packer.bytes), .copy = job.packer.bytes};
        job.packer.bytes = (struct buffer){0};
    }
    recording_packer_deinit(&job.packer);
    return change ?: error;
}
