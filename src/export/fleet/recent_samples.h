/* The latest chunks of samples of a running recording, for the times of requests that are sent. */
#pragma once

#include "export/fleet/otlp.h"

/* Zeroed, it is empty. Its chunks follow each other with no gap. */
struct recent_samples {
    VECTOR(struct recent_chunk {
        struct interval period;
        struct buffer stored;
    }) chunks;
    size_t size;
};

/* Takes the stored bytes. */
void recent_samples_add(struct recent_samples *recent, const struct chunk_info *info,
                        struct buffer *stored);
/* Sends the held requests whose samples have all come. At the end, that is every one. */
void recent_samples_release(struct recent_samples *recent, struct otlp_writer *writer,
                            bool is_at_end);
void recent_samples_deinit(struct recent_samples *recent);
