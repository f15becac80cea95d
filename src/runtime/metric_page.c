#include "runtime/metric_page.h"

#include "runtime/connection.h"

/* A child of a fork finds its parent's index here, under another owner. */
static _Atomic uint32_t page_index;
static struct metric_page *_Atomic views[METRIC_PAGES];

static struct metric_page *view_of(const struct metric_area *area, uint32_t index)
{
    struct metric_page *view = views[index];
    if (view)
        return view;
    struct metric_page *mapped =
        connection_map(area->pages_offset + (size_t)index * METRIC_PAGE_SIZE, METRIC_PAGE_SIZE);
    if (!mapped || atomic_compare_exchange_strong(&views[index], &view, mapped))
        return mapped;
    SYSTEM_CALL(munmap, mapped, METRIC_PAGE_SIZE);
    return view;
}

/* Two threads at once may each claim one. The recorder adds up all of an image's pages. */
static bool claim(struct metric_area *area)
{
    for (uint32_t index = 0; index < METRIC_PAGES; index++)
        if (!area->owners[index] && atomic_compare_exchange_strong(
                                        &area->owners[index], &(uint64_t){0}, connection_owner())) {
            page_index = index;
            return true;
        }
    return false;
}

struct metric_page *metric_page_shared(void)
{
    static _Atomic uint64_t refused_owner;
    struct session *session = connection_session();
    if (!session || !session->metrics.pages_offset || refused_owner == connection_owner())
        return NULL;
    struct metric_area *area = &session->metrics;
    bool has_page = area->owners[page_index] == connection_owner() || claim(area);
    struct metric_page *page = has_page ? view_of(area, page_index) : NULL;
    if (!page) {
        refused_owner = connection_owner();
        connection_report(TROUBLE_NO_METRIC_PAGE);
    }
    return page;
}
