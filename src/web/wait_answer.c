/* One wait of the timeline: its stack, its holder, and what that was doing. */
#include <inttypes.h>

#include "report/wait_table.h"
#include "web/timeline_answers.h"

struct error *answer_wait(const struct opened_recording *recording, struct question *question)
{
    const struct activity *activity = &recording->timeline.activity;
    uint32_t tid = (uint32_t)question_number(question, "tid", 1, UINT32_MAX, 0);
    int64_t time_ns = question_number(question, "at", -FARTHEST_NS, FARTHEST_NS, 0);
    TRY(TAKE(question->error));
    struct moment_list waits =
        activity_during(activity, tid, true, (struct interval){time_ns, time_ns + 1});
    if (!waits.count)
        return error_new("thread %" PRIu32 " was not waiting at that time", tid);
    const struct moment *wait = waits.items;
    const struct doing *doing = activity_doing(activity, wait);
    CLEANUP(wait_rows_deinit) struct wait_rows rows = {0};
    wait_rows_add(&rows, activity, wait, (struct interval){wait->begin_ns, wait->end_ns},
                  wait->end_ns - wait->begin_ns);
    wait_row_add_json(question->out, activity, rows.all.items, true);
    json_add_number(question->out, "start_ns", wait->begin_ns);
    json_add_unsigned(question->out, "tid", tid);
    json_add_text(question->out, "thread", profile_text(&activity->profile, doing->thread));
    json_add_flag(question->out, "idle", doing->is_idle);
    return NULL;
}
