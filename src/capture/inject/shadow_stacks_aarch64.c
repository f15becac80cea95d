/* Arm's guarded control stack, which only a line of smaps tells of. */
#include <stdio.h>
#include <sys/auxv.h>

#include "base/text.h"
#include "capture/inject/shadow_stacks.h"

#define HAS_GUARDED_STACK (UINT64_C(1) << 32) /* HWCAP_GCS */

bool shadow_stacks_are_on(const char *text)
{
    return starts_with(text, "VmFlags:") && shadow_stacks_list_has(text, "VmFlags:", "\n", "ss");
}

bool shadow_stacks_are_asked_for(const char *processors, const char *tunables)
{
    static const char key[] = "glibc.cpu." SHADOW_STACK_TUNABLE "=";
    const char *policy = tunables ? strstr(tunables, key) : NULL;
    return policy && strtoull(policy + strlen(key), NULL, 0) &&
           shadow_stacks_list_has(processors, "\nFeatures", "\n", "gcs");
}

bool shadow_stacks_are_used_by(pid_t pid)
{
    if (!(getauxval(AT_HWCAP) & HAS_GUARDED_STACK))
        return false;
    AUTO_FREE char *path = format_string("/proc/%d/smaps", pid);
    FILE *mappings = fopen(path, "re");
    if (!mappings)
        return false;
    AUTO_FREE char *line = NULL;
    bool is_found = false;
    for (size_t size = 0; !is_found && getline(&line, &size, mappings) > 0;)
        is_found = shadow_stacks_are_on(line);
    fclose(mappings);
    return is_found;
}
