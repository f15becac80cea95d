#include "capture/waits/followed.h"

#include <stdio.h>

static struct followed_process *add_process(struct followed *followed, pid_t pid)
{
    struct followed_process *process = must_calloc(1, sizeof *process);
    process->readable.pid = pid;
    map_insert(&followed->processes, (uint32_t)pid)->pointer = process;
    return process;
}

struct followed_thread *followed_add(struct followed *followed, pid_t pid, pid_t tid,
                                     const char *name, int64_t born_ns)
{
    struct followed_thread *thread = must_calloc(1, sizeof *thread);
    thread->readable.probe = (struct thread_probe){.pid = pid, .tid = tid};
    thread->process =
        map_pointer(&followed->processes, (uint32_t)pid) ?: add_process(followed, pid);
    thread->process->thread_count++;
    thread->born_ns = thread->since_ns = thread->settled_ns = thread->named_ns = born_ns;
    map_insert(&followed->threads, (uint32_t)tid)->pointer = thread;
    thread->place = followed->in_order.count;
    vector_push(&followed->in_order, thread);

    AUTO_FREE char *own_name = name ? NULL : proc_thread_name(pid, tid);
    followed_rename(thread, name ?: own_name ?: thread->process->name);
    AUTO_FREE char *first_name = *thread->process->name ? NULL : proc_thread_name(pid, pid);
    if (first_name)
        snprintf(thread->process->name, TASK_NAME_SIZE, "%s", first_name);
    return thread;
}

bool followed_rename(struct followed_thread *thread, const char *name)
{
    char cut[TASK_NAME_SIZE];
    snprintf(cut, sizeof cut, "%s", name);
    bool differs = strcmp(cut, thread->name) != 0;
    memcpy(thread->name, cut, sizeof cut);
    if (thread_id(thread) == thread->process->readable.pid)
        memcpy(thread->process->name, cut, sizeof cut);
    return differs;
}

void followed_remove(struct followed *followed, struct followed_thread *thread)
{
    struct followed_process *process = thread->process;
    map_remove(&followed->threads, (uint32_t)thread_id(thread));
    struct followed_thread *last = followed->in_order.items[--followed->in_order.count];
    last->place = thread->place;
    followed->in_order.items[last->place] = last;
    thread_probe_deinit(&thread->readable.probe);
    wait_site_destroy(thread->wait.site);
    wait_site_destroy(thread->sighting.site);
    vector_free(&thread->ended);
    vector_free(&thread->claims);
    vector_free(&thread->pool.claims);
    free(thread);
    if (--process->thread_count)
        return;
    map_remove(&followed->processes, (uint32_t)process->readable.pid);
    readable_process_deinit(&process->readable);
    free(process);
}

void followed_list(const struct followed *followed, u32_vector *tids)
{
    vector_each (thread, &followed->in_order)
        vector_push(tids, (uint32_t)thread_id(*thread));
}

void followed_deinit(struct followed *followed)
{
    AUTO_VECTOR u32_vector tids = {0};
    followed_list(followed, &tids);
    vector_each (tid, &tids)
        followed_remove(followed, map_pointer(&followed->threads, *tid));
    map_deinit(&followed->threads);
    map_deinit(&followed->processes);
    vector_free(&followed->in_order);
}
