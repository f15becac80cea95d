/*
 * A queue of uploads that never holds the recorder up: when it is full, the oldest is dropped, and
 * `dropped` counts its items. Work that is not yet an upload has only a body and items.
 */
#pragma once

#include "base/blocking_queue.h"
#include "export/fleet/destination.h"

void upload_queue_init(struct blocking_queue *queue, size_t most_uploads, size_t most_bytes);
/* Takes the upload's contents. */
void upload_queue_add(struct blocking_queue *queue, struct upload *upload);
