#include "capture/call_start.h"

#include <sys/wait.h>

#include "base/clock.h"

struct error *calls_prepare(struct recorder *recorder, enum preload_obstacle obstacle)
{
    const struct record_options *options = recorder->options;
    bool follows_calls = call_options_hook(&options->calls);
    if (!follows_calls && !options->heap_period)
        return NULL;
    const char *program = options->command ? options->command[0] : NULL;
    if (follows_calls && (obstacle == OBSTACLE_FOREIGN || obstacle == OBSTACLE_PRIVILEGED))
        return error_new("cannot follow calls in %s: it %s", program,
                         preloading_obstacle_text(obstacle));
    recorder->calls.collector = &recorder->collector;
    recorder->hooks_command_at_exec = follows_calls ? program && obstacle != OBSTACLE_32_BIT &&
                                                          (obstacle || preloading_is_go(program))
                                                    : obstacle == OBSTACLE_STATIC;
    return planner_init(&recorder->calls.planner, &options->calls);
}

/* The processes are being sampled already, and those that have their hooks allocate. */
static void drain_samples(void *context)
{
    struct recorder *recorder = context;
    preload_source_drain(&recorder->preload);
    perf_source_drain(&recorder->perf, &recorder->collector);
}

struct error *calls_hook_targets(struct recorder *recorder)
{
    struct attached_hooks *hooks = &recorder->hooks;
    *hooks = (struct attached_hooks){.collector = &recorder->collector,
                                     .session = &recorder->preload.reader,
                                     .calls = recorder->calls.session ? &recorder->calls : NULL,
                                     .meanwhile = drain_samples,
                                     .context = recorder};
    TRY(attached_hooks_start(hooks, &recorder->options->targets));
    double pause_ms = (double)hooks->longest_pause_ns / MILLISECOND;
    AUTO_FREE char *line =
        hooks->attached == 1
            ? format_string("attached to process %d, pausing it for %.2fms", hooks->last_attached,
                            pause_ms)
            : format_string("attached to %zu processes, pausing none for more than %.2fms",
                            hooks->attached, pause_ms);
    if (hooks->attached)
        recorder->listener->say(line);
    return NULL;
}

struct error *calls_explain_failure(const struct recorder *recorder, struct error *cause)
{
    return error_wrap(cause,
                      call_options_hook(&recorder->options->calls) ? "cannot follow calls in %s"
                                                                   : "no heap samples from %s",
                      recorder->options->command[0]);
}

bool calls_can_do_without(const struct recorder *recorder, enum preload_obstacle obstacle)
{
    return obstacle_is_loader(obstacle) || !call_options_hook(&recorder->options->calls);
}

void calls_do_without(struct recorder *recorder, struct error *cause)
{
    collector_notice_error(&recorder->collector, cause);
    recorder->collector.heap_was_explained = true;
    if (call_options_hook(&recorder->options->calls))
        recorder->calls.session = NULL;
}

/* The injector hooks what is mapped once there is a thread pointer, which musl sets early. */
static void explain_reach_of_injector(struct recorder *recorder, enum preload_obstacle obstacle)
{
    AUTO_FREE char *notice = format_string(
        "%s %s, so calls are not followed in %s", path_base(recorder->options->command[0]),
        preloading_obstacle_text(obstacle),
        obstacle == OBSTACLE_MUSL ? "its libraries other than libc" : "what it loads with dlopen");
    collector_notice(&recorder->collector, notice);
}

static bool is_go_launcher(char *const *command)
{
    for (char *const *word = command + 1; *word && strcmp(path_base(*command), "go") == 0; word++)
        if (!strcmp(*word, "run") || !strcmp(*word, "test") || !strcmp(*word, "generate") ||
            !strcmp(*word, "tool"))
            return true;
    return false;
}

/* The name may be misspelt, and the recording may last for hours. */
static void explain_waiting_for_root(struct recorder *recorder)
{
    struct error *absence = error_append(planner_explain_no_root(&recorder->calls.planner),
                                         " (going on, as it may be in a program that %s starts)",
                                         path_base(recorder->options->command[0]));
    recorder->listener->say(absence->message);
    error_free(absence);
}

struct error *calls_hook_at_exec(struct recorder *recorder, enum preload_obstacle obstacle)
{
    const char *program = recorder->options->command[0];
    pid_t pid = recorder->collector.root;
    bool is_launcher = is_go_launcher(recorder->options->command);
    struct error *error = tracee_init_at_exec(&recorder->injector.tracee, pid)
                              ?: injector_start_at_exec(&recorder->injector, &recorder->calls,
                                                        preloading_is_go(program), is_launcher);
    error = calls_explain_failure(recorder, error);
    if (obstacle_is_loader(obstacle))
        explain_reach_of_injector(recorder, obstacle);
    if (!error) {
        if (!recorder->calls.has_roots && !is_launcher &&
            call_options_need_match(&recorder->options->calls))
            explain_waiting_for_root(recorder);
    } else if (calls_can_do_without(recorder, obstacle) &&
               recorder->injector.tracee.threads.count) {
        tracee_resume(&recorder->injector.tracee);
        calls_do_without(recorder, TAKE(error));
    } else if (kill(pid, SIGKILL) == 0) {
        waitpid(pid, NULL, __WALL);
    }
    return error;
}
