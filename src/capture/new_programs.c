#include "capture/new_programs.h"

#include "capture/processes/preloading.h"

static void explain(struct new_programs *programs, const struct module *program, const char *cause)
{
    struct collector *collector = programs->collector;
    bool with_calls = call_options_hook(programs->calls->planner.options);
    AUTO_FREE char *notice =
        format_string("no %s from %s: %s", with_calls ? "calls" : "heap samples",
                      path_base(program->path), cause);
    collector_notice_about(collector, AFFECTS_CALLS | (program->is_go ? 0 : AFFECTS_HEAP), notice);
    collector->has_named_refusal = collector->heap_was_explained = true;
}

/* Go's heap is read from outside. */
static bool needs_hooks(const struct new_programs *programs, const struct module *program)
{
    return call_options_hook(programs->calls->planner.options) || !program->is_go;
}

static void release(struct injector *injector)
{
    injector_deinit(injector);
    free(injector);
}

static void hold(struct new_programs *programs, pid_t pid)
{
    struct injector *injector = must_calloc(1, sizeof *injector);
    struct error *error = tracee_init_caught(&injector->tracee, pid);
    if (!error)
        collector_read_mappings(programs->collector, pid, &injector->space);
    error_free(error);
    const struct module *program = injector->space.executable;
    if (!program || !program->readable) {
        release(injector);
        return;
    }
    map_insert(&programs->caught_ns, (uint32_t)pid)->number = (uint64_t)monotonic_ns();
    map_insert(&programs->caught_files, program->file.status.st_ino);
    if (needs_hooks(programs, program))
        injector_begin_planning(injector, programs->calls);
    vector_push(&programs->held, injector);
}

/* False if a worker has yet to finish. */
static bool prepare(struct new_programs *programs, struct injector *injector)
{
    if ((injector->calls && !call_source_has_planned(programs->calls, &injector->space, true)) ||
        !go_source_prepare(programs->go, injector->tracee.pid, &injector->space))
        return false;
    process_forget_hooks(collector_process(programs->collector, injector->tracee.pid));
    struct error *error = injector->calls ? injector_hook_caught(injector) : NULL;
    if (error)
        explain(programs, injector->space.executable, error->message);
    error_free(error);
    return true;
}

void new_programs_advance(struct new_programs *programs)
{
    AUTO_VECTOR u32_vector caught = {0};
    exec_catcher_advance(&programs->catcher, &caught);
    vector_each (pid, &caught) {
        CLEANUP(tracee_leave) struct tracee too_late = {0};
        if (programs->catcher.session)
            hold(programs, (pid_t)*pid);
        else
            error_free(tracee_init_caught(&too_late, (pid_t)*pid));
    }
    size_t kept = 0;
    /* Hooking takes milliseconds, so the rings are drained between two programs. */
    bool has_released = false;
    vector_each (injector, &programs->held) {
        bool is_ready = !has_released && prepare(programs, *injector);
        has_released |= is_ready;
        if (is_ready)
            release(*injector);
        else
            programs->held.items[kept++] = *injector;
    }
    programs->held.count = kept;
}

/* musl's loader, run by hand, looks static. It has a notice of its own. */
static bool takes_no_preloading(const struct module *program)
{
    return program->is_go || (elf_file_is_static(&program->file) &&
                              preloading_obstacle_of(&program->file) != OBSTACLE_MUSL);
}

static bool was_caught(const struct new_programs *programs, const struct process *process)
{
    const struct map_entry *caught = map_find(&programs->caught_ns, (uint32_t)process->pid);
    /* Without the time of its exec, it may be a fork of one that was. */
    if (!process->exec_ns)
        return map_find(&programs->caught_files,
                        process->kernel_view.executable->file.status.st_ino);
    return (caught && (int64_t)caught->number >= process->exec_ns) ||
           exec_catcher_is_tracing(&programs->catcher, process->pid);
}

void new_programs_keep_up(struct new_programs *programs)
{
    struct collector *collector = programs->collector;
    vector_each (entry, &collector->processes.in_order) {
        const struct process *process = *entry;
        const struct module *program = process->kernel_view.executable;
        if ((!programs->finished_ns || process->exec_ns < programs->finished_ns) && program &&
            program->readable && needs_hooks(programs, program) && takes_no_preloading(program) &&
            !was_caught(programs, process) &&
            !collector_find_injection(collector, process->pid, &process->kernel_view))
            explain(programs, program,
                    "it is Go or static, and dwell could not stop it as it started; that takes "
                    "ptrace, and a parent that dwell follows");
        if (process->is_gone && process->pid != collector->root)
            map_remove(&programs->caught_ns, (uint32_t)process->pid);
    }
}

void new_programs_finish(struct new_programs *programs)
{
    programs->finished_ns = monotonic_ns();
    exec_catcher_finish(&programs->catcher);
    vector_each (injector, &programs->held)
        release(*injector);
    programs->held.count = 0;
}

void new_programs_deinit(struct new_programs *programs)
{
    new_programs_finish(programs);
    exec_catcher_deinit(&programs->catcher);
    vector_free(&programs->held);
    map_deinit(&programs->caught_ns);
    map_deinit(&programs->caught_files);
}
