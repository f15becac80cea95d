#include "export/fleet/upload_queue.h"

static uint64_t discard(void *item)
{
    struct upload *upload = item;
    uint64_t items = upload->items;
    upload_deinit(upload);
    return items;
}

void upload_queue_init(struct blocking_queue *queue, size_t most_uploads, size_t most_bytes)
{
    blocking_queue_init(queue, (struct queue_rules){.item_size = sizeof(struct upload),
                                                    .most_items = most_uploads,
                                                    .most_bytes = most_bytes,
                                                    .when_full = QUEUE_DROPS_OLDEST,
                                                    .discard = discard});
}

void upload_queue_add(struct blocking_queue *queue, struct upload *upload)
{
    blocking_queue_add(queue, upload, upload->body.count);
}
