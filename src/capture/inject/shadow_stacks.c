#include "capture/inject/shadow_stacks.h"

#include "base/file.h"

#define WOULD_CRASH \
    "with a hardware shadow stack, under which dwell's code would crash it; " SHADOW_STACK_ADVICE

bool shadow_stacks_list_has(const char *text, const char *key, const char *ends, const char *word)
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

struct error *shadow_stacks_check_running(pid_t pid)
{
    return shadow_stacks_are_used_by(pid) ? error_new("it runs " WOULD_CRASH) : NULL;
}

struct error *shadow_stacks_check_starting(pid_t pid)
{
    const char *tunables = getenv("GLIBC_TUNABLES"); /* the command has inherited it */
    AUTO_BUFFER struct buffer processors = {0};
    if (tunables && read_file("/proc/cpuinfo", LONGEST_PROC_TEXT, &processors) &&
        shadow_stacks_are_asked_for(buffer_string(&processors), tunables))
        return error_new("it would run " WOULD_CRASH);
    return shadow_stacks_check_running(pid);
}
