#include "capture/inject/shadow_stacks.h"

#include "base/file.h"
#include "capture/processes/proc_files.h"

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

/* glibc leaves them off unless this tunable names them. */
bool shadow_stacks_are_asked_for(const char *processors, const char *tunables)
{
    return tunables && list_has(tunables, "glibc.cpu.hwcaps=", ":", "SHSTK") &&
           list_has(processors, "\nflags", "\n", "user_shstk");
}

struct error *shadow_stacks_check_running(pid_t pid)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        AUTO_FREE char *path = format_string("/proc/%d/task/%u/status", pid, *tid);
        AUTO_BUFFER struct buffer status = {0};
        if (read_file(path, MAX_TEXT_SIZE, &status) && shadow_stacks_are_on(buffer_string(&status)))
            return error_new("it runs with a hardware shadow stack (CET), under which dwell's "
                             "hooks would crash it; start it without SHSTK in GLIBC_TUNABLES");
    }
    return NULL;
}

struct error *shadow_stacks_check_starting(pid_t pid)
{
    const char *tunables = getenv("GLIBC_TUNABLES"); /* the command has inherited it */
    AUTO_BUFFER struct buffer processors = {0};
    if (tunables && read_file("/proc/cpuinfo", MAX_TEXT_SIZE, &processors) &&
        shadow_stacks_are_asked_for(buffer_string(&processors), tunables))
        return error_new("GLIBC_TUNABLES asks for a hardware shadow stack (CET), under which "
                         "dwell's hooks would crash it; take SHSTK out of that variable");
    return shadow_stacks_check_running(pid);
}
