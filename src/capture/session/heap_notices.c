#include "capture/session/heap_notices.h"

#include <inttypes.h>

void heap_explain_obstacle(struct refusals *refusals, const char *program,
                           enum preload_obstacle obstacle)
{
    static const char *const advice[] = {
        [OBSTACLE_FOREIGN] = "build it for this processor",
        [OBSTACLE_PRIVILEGED] = "run dwell as its owner",
    };
    /* The gate tells of musl and of an old glibc. A 32-bit program may be static, with no gate. */
    if (obstacle == OBSTACLE_32_BIT)
        refusals_explain(refusals, 0, program, preloading_obstacle_text(obstacle));
    if (obstacle != OBSTACLE_FOREIGN && obstacle != OBSTACLE_PRIVILEGED)
        return;
    AUTO_FREE char *notice = format_string("no heap samples from %s: it %s; %s", path_base(program),
                                           preloading_obstacle_text(obstacle), advice[obstacle]);
    collector_notice(refusals->collector, notice);
    refusals->collector->heap_was_explained = true;
}

void heap_explain_gap(struct collector *collector, const char *path, const char *reason)
{
    AUTO_FREE char *notice =
        format_string("heap samples are incomplete for %s: it %s", path_base(path), reason);
    collector_notice_about(collector, AFFECTS_HEAP, notice);
    collector->heap_was_explained = true;
}

void heap_check_program(struct refusals *refusals, struct module *program)
{
    struct collector *collector = refusals->collector;
    if (!collector->heap_period || !program->readable || program->allocator_was_checked ||
        !collector->preloads)
        return;
    program->allocator_was_checked = true;
    enum preload_obstacle obstacle = preloading_obstacle_of(&program->file);
    if (obstacle)
        heap_explain_obstacle(refusals, program->path, obstacle);
}

void heap_check_process(struct refusals *refusals, const struct process *process)
{
    const struct module *program = process->kernel_view.executable;
    if (!refusals->collector->heap_period || process->exec_ns <= process->image_ns || !program ||
        !program->readable || refusals_has_explained(refusals, program->path))
        return;
    enum preload_obstacle obstacle = preloading_obstacle_of(&program->file);
    /* A loader that was run by hand has reported under the name of the program that it ran. */
    if (obstacle_is_loader(obstacle) && program->file.has_interpreter)
        refusals_explain(refusals, process->pid, program->path, preloading_obstacle_text(obstacle));
}

void heap_explain_gaps(struct collector *collector, bool is_last)
{
    const struct capture_totals *totals = &collector->totals;
    if (totals->heap_events_lost) {
        AUTO_FREE char *count =
            format_string("%" PRIu64 " heap events were lost in all", totals->heap_events_lost);
        collector_notice(
            collector,
            "some allocations or frees were lost, so heap figures may be too low or too high: "
            "dwell did not keep up, or a signal handler allocated");
        if (is_last)
            collector_notice(collector, count);
    }
    if (is_last && collector->heap_period && !totals->heap_samples &&
        !collector->heap_was_explained)
        collector_notice(
            collector,
            "there are no heap samples: the program allocated too little (--heap=1 records every "
            "block), or it has an allocator of its own (see dwell_heap_alloc)");
}
