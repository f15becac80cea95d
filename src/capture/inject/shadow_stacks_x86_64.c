/* Intel's CET, which each thread's status tells of. */
#include "base/file.h"
#include "capture/inject/shadow_stacks.h"
#include "capture/processes/proc_files.h"

bool shadow_stacks_are_on(const char *text)
{
    return shadow_stacks_list_has(text, "\nx86_Thread_features:", "\n", "shstk");
}

bool shadow_stacks_are_asked_for(const char *processors, const char *tunables)
{
    return tunables &&
           shadow_stacks_list_has(tunables, "glibc.cpu.hwcaps=", ":", SHADOW_STACK_TUNABLE) &&
           shadow_stacks_list_has(processors, "\nflags", "\n", "user_shstk");
}

bool shadow_stacks_are_used_by(pid_t pid)
{
    AUTO_VECTOR u32_vector tids = {0};
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        AUTO_FREE char *path = format_string("/proc/%d/task/%u/status", pid, *tid);
        AUTO_BUFFER struct buffer status = {0};
        if (read_file(path, LONGEST_PROC_TEXT, &status) &&
            shadow_stacks_are_on(buffer_string(&status)))
            return true;
    }
    return false;
}
