#include "capture/processes/process.h"

struct process *process_table_find(const struct process_table *table, pid_t pid)
{
    return map_pointer(&table->by_pid, (uint32_t)pid);
}

struct process *process_table_get(struct process_table *table, pid_t pid)
{
    struct map_entry *entry = map_insert(&table->by_pid, (uint32_t)pid);
    if (!entry->pointer) {
        struct process *process = must_calloc(1, sizeof *process);
        process->pid = pid;
        entry->pointer = process;
        vector_push(&table->in_order, process);
    }
    return entry->pointer;
}

static void process_destroy(struct process *process)
{
    process_forget_threads(process);
    process_forget_heap(process);
    process_forget_mappings(process);
    process_forget_hooks(process);
    address_space_deinit(&process->listed_view);
    map_each (entry, &process->thread_ledgers)
        free(entry->pointer);
    map_deinit(&process->thread_ledgers);
    address_space_deinit(&process->kernel_view);
    address_space_deinit(&process->loader_view);
    free(process);
}

void process_table_remove_gone(struct process_table *table)
{
    size_t kept = 0;
    vector_each (process, &table->in_order) {
        if (!(*process)->is_gone) {
            table->in_order.items[kept++] = *process;
            continue;
        }
        map_remove(&table->by_pid, (uint32_t)(*process)->pid);
        process_destroy(*process);
    }
    table->in_order.count = kept;
}

void process_table_deinit(struct process_table *table)
{
    vector_each (process, &table->in_order)
        process_destroy(*process);
    vector_free(&table->in_order);
    map_deinit(&table->by_pid);
}

void process_name_thread(struct process *process, pid_t tid, struct text name)
{
    char *copy = copy_prefix(name.start, LESSER(name.length, TASK_NAME_SIZE - 1));
    struct map_entry *entry = map_insert(&process->thread_names, (uint32_t)tid);
    free(entry->pointer);
    entry->pointer = copy;
    if (tid == process->pid)
        memcpy(process->name, copy, strlen(copy) + 1);
}

const char *process_thread_name(struct process *process, pid_t tid)
{
    if (!tid)
        return process->group_name ?: "";
    if (!map_find(&process->thread_names, (uint32_t)tid)) {
        AUTO_FREE char *name = process->is_of_past ? NULL : proc_thread_name(process->pid, tid);
        process_name_thread(process, tid, text_of(name ? name : process->name));
    }
    return map_insert(&process->thread_names, (uint32_t)tid)->pointer;
}

struct thread_identity process_identify(struct process *process, pid_t tid)
{
    struct thread_identity identity = {.pid = process->pid,
                                       .tid = tid,
                                       .executable = process->kernel_view.executable
                                                         ?: process->loader_view.executable};
    identity.process_name = process_thread_name(process, process->pid);
    identity.name = process_thread_name(process, tid);
    return identity;
}

struct thread_ledger *process_thread_ledger(struct process *process, pid_t tid)
{
    struct map_entry *entry = map_insert(&process->thread_ledgers, (uint32_t)tid);
    return entry->pointer = entry->pointer ?: must_calloc(1, sizeof(struct thread_ledger));
}

void process_forget_thread(struct process *process, pid_t tid)
{
    free(map_pointer(&process->thread_names, (uint32_t)tid));
    map_remove(&process->thread_names, (uint32_t)tid);
}

void process_forget_threads(struct process *process)
{
    map_each (entry, &process->thread_names)
        free(entry->pointer);
    map_deinit(&process->thread_names);
}

void process_forget_hooks(struct process *process)
{
    map_deinit(&process->hooks.return_addresses);
    map_deinit(&process->hooks.thunks);
}

void process_forget_heap(struct process *process)
{
    map_each (entry, &process->heap_origins)
        free(entry->pointer);
    map_deinit(&process->heap_origins);
    map_deinit(&process->heap_blocks);
    map_deinit(&process->heap_weights);
    process->heap_in_use = 0;
}

void mapped_ranges_free(mapped_range_vector *ranges)
{
    vector_each (range, ranges) {
        struct mapping_origin *origin = range->origin;
        if (--origin->references)
            continue;
        vector_each (frame, &origin->frames)
            module_release(frame->module);
        vector_free(&origin->frames);
        module_release(origin->executable);
        free(origin);
    }
    vector_free(ranges);
}

void process_forget_mappings(struct process *process)
{
    mapped_ranges_free(&process->mapped);
    map_each (entry, &process->moving) {
        mapped_ranges_free(entry->pointer);
        free(entry->pointer);
    }
    map_deinit(&process->moving);
}
