#include "capture/inject/shadow_stacks.h"

#include <stdio.h>
#include <sys/auxv.h>

#include "base/file.h"
#include "capture/processes/proc_files.h"
#include "processor/processor.h"

enum {
    MAX_TEXT_SIZE = 16 << 20
};

/* Whether `word` is in the list that follows `key`, and lasts until one of `ends`. */
static bool list_has(const char *text, const char *key, const char *ends, const char *word)
{
    const char *at = strstr(text, key);
    if (!at)
        return false;
    at += strlen(key);
    for (const char *end = at + strcspn(at, ends); at < end;) {
        size_t length = strcspn(at, " \t\n,:");
        if (length == strlen(word) && memcmp(at, word, length) == 0)
            return true;
        at += length + 1;
    }
    return false;
}

bool shadow_stacks_are_on(const char *status)
{
    return list_has(status, "\nx86_Thread_features:", "\n", "shstk");
}

bool shadow_stack_is_mapping(const char *line)
{
    return starts_with(line, "VmFlags:") && list_has(line, "VmFlags:", "\n", "ss");
}

/* glibc leaves them off unless a tunable names them. */
bool shadow_stacks_are_asked_for(const char *processors, const char *tunables)
{
    static const char guarded[] = "glibc.cpu.aarch64_gcs=";
    const char *policy = tunables ? strstr(tunables, guarded) : NULL;
    if (policy && strtoull(policy + strlen(guarded), NULL, 0) &&
        list_has(processors, "\nFeatures", "\n", "gcs"))
        return true;
    return tunables && list_has(tunables, "glibc.cpu.hwcaps=", ":", "SHSTK") &&
           list_has(processors, "\nflags", "\n", "user_shstk");
}

static bool maps_shadow_stack(pid_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%d/smaps", pid);
    FILE *mappings = fopen(path, "re");
    if (!mappings)
        return false;
    AUTO_FREE char *line = NULL;
    bool is_found = false;
    for (size_t size = 0; !is_found && getline(&line, &size, mappings) > 0;)
        is_found = shadow_stack_is_mapping(line);
    fclose(mappings);
    return is_found;
}

static bool has_thread_with_shadow_stack(pid_t pid)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        AUTO_FREE char *path = format_string("/proc/%d/task/%u/status", pid, *tid);
        AUTO_BUFFER struct buffer status = {0};
        if (read_file(path, MAX_TEXT_SIZE, &status) && shadow_stacks_are_on(buffer_string(&status)))
            return true;
    }
    return false;
}

struct error *shadow_stacks_check_running(pid_t pid)
{
    return (getauxval(AT_HWCAP) & host_processor->shadow_stack_capability
                ? maps_shadow_stack(pid)
                : has_thread_with_shadow_stack(pid))
               ? error_new("it runs with a hardware shadow stack, under which dwell's code would "
                           "crash it; start it without " SHADOW_STACK_TUNABLES)
               : NULL;
}

struct error *shadow_stacks_check_starting(pid_t pid)
{
    const char *tunables = getenv("GLIBC_TUNABLES"); /* the command has inherited it */
    AUTO_BUFFER struct buffer processors = {0};
    if (tunables && read_file("/proc/cpuinfo", MAX_TEXT_SIZE, &processors) &&
        shadow_stacks_are_asked_for(buffer_string(&processors), tunables))
        return error_new(
            "it would run with a hardware shadow stack, under which dwell's code would "
            "crash it; start it without " SHADOW_STACK_TUNABLES);
    return shadow_stacks_check_running(pid);
}
