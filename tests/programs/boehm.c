/* Reports the Boehm collector's pauses, and prints that collector's own account of them. */
#include <dwell.h>
#include <gc.h>

static void on_event(GC_EventType event)
{
    if (event == GC_EVENT_START)
        dwell_gc_pause_begin();
    else if (event == GC_EVENT_END)
        dwell_gc_pause_end();
}

int main(void)
{
    GC_INIT();
    GC_word before = GC_get_gc_no();
    GC_set_on_collection_event(on_event);
    GC_start_performance_measurement();
    void **volatile list = NULL;
    for (int i = 0; i < 20000; i++) {
        void **link = GC_MALLOC(64);
        *link = list;
        list = link;
    }
    for (int i = 0; i < 400; i++)
        GC_gcollect();
    printf("%lu %lu\n", GC_get_gc_no() - before, GC_get_full_gc_total_time());
}
