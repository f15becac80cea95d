#include "import/go/annotations.h"

struct open_task {
    uint64_t begin;       /* the id of that event */
    uint64_t goroutine;   /* that began it */
    uint64_t task_before; /* on that goroutine */
};

static uint64_t if_open(const struct go_annotations *annotations, uint64_t task)
{
    return task && map_find(&annotations->open_tasks, task) ? task : 0;
}

uint64_t go_annotations_task_of(const struct go_annotations *annotations,
                                const struct traced_goroutine *goroutine)
{
    return if_open(annotations, goroutine->task);
}

/* `is_new` unless it goes back to a task that it has worked for. */
static void turn_to(struct go_annotations *annotations, struct traced_goroutine *goroutine,
                    uint64_t id, bool is_new)
{
    const struct open_task *task = id ? map_pointer(&annotations->open_tasks, id) : NULL;
    id = task ? id : 0;
    if (go_annotations_task_of(annotations, goroutine) == id)
        return;
    goroutine->task = id;
    if (task && is_new && task->goroutine != goroutine->id)
        go_events_add(annotations->events, goroutine, EVENT_REQUEST_JOIN, TEXT(""),
                      (struct trace_fields){.request = id, .mark = true, .reference = task->begin});
    else
        go_events_add(annotations->events, goroutine, EVENT_REQUEST_SWITCH, TEXT(""),
                      (struct trace_fields){.request = id});
}

void go_annotations_inherit(struct go_annotations *annotations, struct traced_goroutine *goroutine,
                            const struct traced_goroutine *creator)
{
    turn_to(annotations, goroutine, creator->task, true);
}

static void begin_task(struct go_annotations *annotations, struct traced_goroutine *goroutine,
                       uint64_t id, uint64_t parent, struct text name)
{
    if (!id || id > INT64_MAX || if_open(annotations, id))
        return;
    struct open_task *task = must_malloc(sizeof *task);
    *task = (struct open_task){.goroutine = goroutine->id, .task_before = goroutine->task};
    task->begin = go_events_add(
        annotations->events, goroutine, EVENT_REQUEST_BEGIN, name,
        (struct trace_fields){.request = id, .mark = true, .number = if_open(annotations, parent)});
    map_insert(&annotations->open_tasks, id)->pointer = task;
    goroutine->task = id;
}

static void end_task(struct go_annotations *annotations, struct traced_goroutine *goroutine,
                     uint64_t id)
{
    AUTO_FREE struct open_task *task = map_pointer(&annotations->open_tasks, id);
    annotations->begun_unseen += !task;
    if (!task)
        return;
    go_events_add(annotations->events, goroutine, EVENT_REQUEST_END, TEXT(""),
                  (struct trace_fields){.request = id, .reference = task->begin});
    map_remove(&annotations->open_tasks, id);
    if (goroutine->task == id && task->goroutine == goroutine->id)
        turn_to(annotations, goroutine, task->task_before, false);
}

static void begin_region(struct go_annotations *annotations, struct traced_goroutine *goroutine,
                         uint64_t task, struct text name)
{
    struct open_region region = {.name = name, .task = task, .task_before = goroutine->task};
    if (task)
        turn_to(annotations, goroutine, task, true);
    region.begin = go_events_add(annotations->events, goroutine, EVENT_SPAN_BEGIN, name,
                                 (struct trace_fields){.request = task, .mark = true});
    vector_push(&goroutine->regions, region);
}

static void end_region(struct go_annotations *annotations, struct traced_goroutine *goroutine)
{
    annotations->begun_unseen += !goroutine->regions.count;
    if (!goroutine->regions.count)
        return;
    struct open_region region = goroutine->regions.items[--goroutine->regions.count];
    go_events_add(annotations->events, goroutine, EVENT_SPAN_END, TEXT(""),
                  (struct trace_fields){.reference = region.begin});
    if (region.task && goroutine->task == region.task)
        turn_to(annotations, goroutine, region.task_before, false);
}

static void add_log(struct go_annotations *annotations, struct traced_goroutine *goroutine,
                    uint64_t task, struct text category, struct text message)
{
    bool is_in_region = goroutine->regions.count && vector_last(&goroutine->regions).task == task;
    go_events_add_note(annotations->events, goroutine, category.length ? category : TEXT("log"),
                       message,
                       (struct trace_fields){
                           .request = task,
                           .reference = is_in_region ? vector_last(&goroutine->regions).begin : 0});
}

bool go_annotations_add(struct go_annotations *annotations, const struct go_tables *tables,
                        struct traced_goroutine *goroutine, const struct go_raw_event *event)
{
    const uint64_t *arguments = event->arguments;
    struct text name, message;
    goroutine->has_labels &= event->type == GO_LOG;
    switch (event->type) {
    case GO_TASK_BEGIN:
        if (!go_tables_string(tables, arguments[2], &name))
            return false;
        begin_task(annotations, goroutine, arguments[0], arguments[1], name);
        return true;
    case GO_TASK_END:
        end_task(annotations, goroutine, arguments[0]);
        return true;
    case GO_REGION_BEGIN:
        if (!go_tables_string(tables, arguments[1], &name))
            return false;
        begin_region(annotations, goroutine, if_open(annotations, arguments[0]), name);
        return true;
    case GO_REGION_END:
        end_region(annotations, goroutine);
        return true;
    default:
        if (!go_tables_string(tables, arguments[1], &name) ||
            !go_tables_string(tables, arguments[2], &message))
            return false;
        add_log(annotations, goroutine, if_open(annotations, arguments[0]), name, message);
        return true;
    }
}

void go_annotations_deinit(struct go_annotations *annotations)
{
    map_each (entry, &annotations->open_tasks)
        free(entry->pointer);
    map_deinit(&annotations->open_tasks);
}
