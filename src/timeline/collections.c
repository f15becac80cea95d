#include "timeline/collections.h"

/* A damaged file can have any lengths, and nothing begins before the recording. */
static int64_t step_back(int64_t time_ns, int64_t length_ns)
{
    return time_ns - LESSER(length_ns, time_ns);
}

struct collection_slices collection_slices_of(const struct chunk_collection *collection)
{
    int64_t end_ns = collection->end_ns;
    int64_t marked_ns = step_back(end_ns, collection->last_pause_ns);
    int64_t marking_ns = step_back(marked_ns, collection->marking_ns);
    int64_t begin_ns = step_back(marking_ns, collection->first_pause_ns);
    if (!collection->first_pause_ns)
        return (struct collection_slices){2,
                                          {{"GC (its start was missed)", marked_ns, end_ns},
                                           {"GC pauses, added up", marked_ns, end_ns}}};
    return (struct collection_slices){3,
                                      {{"GC", begin_ns, end_ns},
                                       {"GC pause: sweep termination", begin_ns, marking_ns},
                                       {"GC pause: mark termination", marked_ns, end_ns}}};
}
