#include "cli/back_ends.h"

#include "cli/messages.h"
#include "export/fleet/fleet.h"
#include "export/pull/endpoints.h"

struct error *back_ends_init(struct back_ends *back_ends, const struct record_request *request)
{
    const struct record_options *options = &request->options;
    const struct targets *targets = &options->targets;
    pid_t first = targets->pids.count ? (pid_t)*targets->pids.items : 0;
    AUTO_FREE char *name = first ? proc_thread_name(first, first) : NULL;
    const char *service =
        name ?: path_base(options->command ? options->command[0] : targets->cgroup ?: "");
    struct recorded_kinds recorded = {.cpu = options->cpu_period_ns,
                                      .waits = options->wait_period_ns,
                                      .heap = options->heap_period,
                                      .metrics = options->metrics_period_ns};
    *back_ends = (struct back_ends){0};
    if (request->fleet.urls[OTLP] && !options->event_ring_size)
        return error_new("--otlp sends events, and --event-ring=off records none");
    if (request->fleet.urls[PYROSCOPE] && !recorded.cpu && !recorded.heap)
        return error_new("--pyroscope sends CPU and heap profiles, and both are off");
    TRY(fleet_create(&request->fleet, service, &back_ends->fleet));
    return endpoints_create(&request->fleet, service, recorded, &back_ends->endpoints);
}

struct error *back_ends_start(struct back_ends *back_ends, int64_t start_ns)
{
    if (back_ends->endpoints) {
        TRY(endpoints_start(back_ends->endpoints, start_ns));
        say("serving /metrics and /debug/pprof at %s", endpoints_url(back_ends->endpoints));
    }
    return back_ends->fleet ? fleet_start(back_ends->fleet) : NULL;
}

void back_ends_add_chunk(void *back_ends, const struct chunk *chunk, struct text stored)
{
    const struct back_ends *to = back_ends;
    if (to->fleet)
        fleet_add_chunk(to->fleet, chunk, stored);
    if (to->endpoints)
        endpoints_add_chunk(to->endpoints, chunk, stored);
}

void back_ends_say_notices(struct back_ends *back_ends)
{
    for (char *notice; back_ends->fleet && (notice = fleet_take_notice(back_ends->fleet));
         free(notice))
        say_line(notice);
}

void back_ends_finish(struct back_ends *back_ends)
{
    if (back_ends->endpoints)
        endpoints_finish(back_ends->endpoints);
    if (back_ends->fleet)
        fleet_finish(back_ends->fleet);
    back_ends_say_notices(back_ends);
}

void back_ends_deinit(struct back_ends *back_ends)
{
    fleet_destroy(back_ends->fleet);
    endpoints_destroy(back_ends->endpoints);
}
