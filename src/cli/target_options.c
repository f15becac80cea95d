#include "cli/target_options.h"

#include "base/quantity.h"

/* pgrep puts newlines between them, and pidof spaces. */
#define PID_SEPARATORS ", \t\r\n"

static struct error *add_pids(const struct option *option, void *field, const char *value)
{
    (void)option;
    struct targets *targets = field;
    value += strspn(value, PID_SEPARATORS);
    do {
        AUTO_FREE char *word = copy_prefix(value, strcspn(value, PID_SEPARATORS));
        int64_t pid;
        TRY(parse_integer(word, 1, INT32_MAX, &pid));
        if (!targets_name(targets, (pid_t)pid))
            vector_push(&targets->pids, (uint32_t)pid);
        value += strlen(word);
        value += strspn(value, PID_SEPARATORS);
    } while (*value);
    return NULL;
}

static struct error *set_cgroup(const struct option *option, void *field, const char *value)
{
    (void)option;
    return ((struct targets *)field)->cgroup
               ? error_new("give only one; it includes those below it")
               : targets_set_cgroup(field, value);
}

const struct option target_options[] = {
    {.name = "p",
     .value_name = "PID[,PID...]",
     .set = add_pids,
     .help = "these running processes, and their descendants"},
    {.name = "pid", .value_name = "PID[,PID...]", .set = add_pids},
    {.name = "children",
     .set = set_flag,
     .offset = offsetof(struct targets, takes_children),
     .help = "=false leaves out the descendants that they have already"},
    {.name = "cgroup",
     .value_name = "PATH",
     .set = set_cgroup,
     .help = "the processes of a systemd unit or a container"},
    {0},
};
