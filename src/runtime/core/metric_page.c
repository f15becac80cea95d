#include "runtime/core/metric_page.h"

#include "runtime/core/extents.h"

/* A forked child inherits this pointer, and knows by `current_owner` that it is the parent's. */
static struct metric_extent *_Atomic current;

struct metric_page *metric_page_shared(void)
{
    static _Atomic uint64_t refused_owner;
    static _Atomic uint64_t current_owner;
    struct session *session = connection_session();
    uint64_t owner = connection_owner();
    if (!session || !session->takes_metrics || refused_owner == owner)
        return NULL;
    if (current_owner == owner)
        return &current->page;
    /* Two threads at once may each claim one. The recorder adds up all of an image's pages. */
    struct extent_view view;
    if (!extent_claim(session, EXTENT_METRICS, SMALLEST_EXTENT, &view)) {
        refused_owner = owner;
        connection_report(TROUBLE_NO_METRIC_PAGE);
        return NULL;
    }
    struct metric_extent *claimed = view.header;
    claimed->owner = owner;
    current = claimed;
    current_owner = owner;
    return &claimed->page;
}
