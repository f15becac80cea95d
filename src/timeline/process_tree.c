#include "timeline/process_tree.h"

#include <sys/wait.h>

#include "base/min_heap.h"

void process_tree_add_chunk(struct process_tree *tree, const struct chunk *chunk)
{
    vector_each (record, &chunk->processes) {
        struct listed_process process = {.record = *record,
                                         .wall_start_ns = chunk->info.wall_start_ns};
        process.record.name =
            string_table_add(&tree->strings, string_table_text(&chunk->strings, record->name));
        process.record.command =
            string_table_add(&tree->strings, string_table_text(&chunk->strings, record->command));
        struct map_entry *place = map_insert(
            &tree->places, hash_pair(hash_pair((uint64_t)process.wall_start_ns, record->pid),
                                     (uint64_t)record->begin_ns));
        if (!place->number) {
            vector_push(&tree->processes, process);
            place->number = tree->processes.count;
        } else if (tree->processes.items[place->number - 1].record.end_ns <= record->end_ns ||
                   record->flags & PROCESS_HAS_ENDED) {
            tree->processes.items[place->number - 1] = process;
        }
    }
}

static int earlier_first(const void *left, const void *right)
{
    const struct listed_process *a = left;
    const struct listed_process *b = right;
    return COMPARE(a->wall_start_ns, b->wall_start_ns)
               ?: COMPARE(a->record.begin_ns, b->record.begin_ns) ?: COMPARE(a->record.pid, b->record.pid);
}

void process_tree_arrange_in_time(struct process_tree *tree)
{
    map_deinit(&tree->places);
    vector_sort(&tree->processes, earlier_first);
    AUTO_VECTOR min_heap busy = {0}; /* the lanes, by when they are free again */
    AUTO_VECTOR min_heap idle = {0}; /* by number */
    vector_each (process, &tree->processes) {
        while (busy.count && busy.items->key <= process->record.begin_ns) {
            struct heap_entry lane = {.key = (int64_t)busy.items->index,
                                      .index = busy.items->index};
            min_heap_take(&busy, NULL);
            min_heap_add(&idle, lane, NULL);
        }
        process->lane = (uint32_t)(idle.count ? idle.items->index : busy.count);
        if (idle.count)
            min_heap_take(&idle, NULL);
        min_heap_add(&busy,
                     (struct heap_entry){.key = process->record.end_ns, .index = process->lane},
                     NULL);
    }
}

/* Each is one more than an index, or 0. */
struct kin {
    uint32_t parent;
    uint32_t first_child;
    uint32_t next_sibling;
};

/* An id is used again, so a parent is the latest with that id to have started before the child. */
static void find_parents(const struct process_tree *tree, struct kin *kin)
{
    CLEANUP(map_deinit) struct map latest = {0};
    for (uint32_t id = 1; id <= tree->processes.count; id++) {
        const struct listed_process *process = &tree->processes.items[id - 1];
        uint64_t recording = (uint64_t)process->wall_start_ns;
        const struct map_entry *parent =
            map_find(&latest, hash_pair(recording, process->record.parent));
        kin[id].parent = parent ? (uint32_t)parent->number : 0;
        map_insert(&latest, hash_pair(recording, process->record.pid))->number = id;
    }
    for (uint32_t id = (uint32_t)tree->processes.count; id; id--) {
        kin[id].next_sibling = kin[kin[id].parent].first_child;
        kin[kin[id].parent].first_child = id;
    }
}

void process_tree_arrange_by_parent(struct process_tree *tree)
{
    AUTO_FREE struct kin *kin = must_calloc(tree->processes.count + 1, sizeof *kin);
    find_parents(tree, kin);
    __typeof__(tree->processes) arranged = {0};
    uint32_t depth = 0;
    for (uint32_t id = kin->first_child; id;) {
        vector_push(&arranged, tree->processes.items[id - 1]);
        vector_last(&arranged).depth = depth;
        if (kin[id].first_child) {
            id = kin[id].first_child;
            depth++;
            continue;
        }
        for (; id && !kin[id].next_sibling; depth--)
            id = kin[id].parent;
        id = kin[id].next_sibling;
    }
    vector_free(&tree->processes);
    tree->processes = arranged;
}

char *process_describe_end(const struct chunk_process *process)
{
    int status = process->status;
    if (!(process->flags & PROCESS_HAS_ENDED))
        return copy_string("running");
    if (!(process->flags & PROCESS_HAS_STATUS))
        return copy_string("?");
    if (!WIFSIGNALED(status))
        return format_string("%d", WEXITSTATUS(status));
    const char *name = sigabbrev_np(WTERMSIG(status));
    return name ? format_string("SIG%s", name) : format_string("SIG%d", WTERMSIG(status));
}

void process_tree_deinit(struct process_tree *tree)
{
    vector_free(&tree->processes);
    map_deinit(&tree->places);
    string_table_deinit(&tree->strings);
}
