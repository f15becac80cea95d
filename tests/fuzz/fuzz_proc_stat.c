/* /proc/PID/stat, in which a program chooses its own name. */
#include "fuzz.h"
#include "runtime/figures/proc_stat.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = copy_prefix((const char *)data, size);
    struct proc_stat status;
    if (proc_stat_parse(text, &status) && status.name[sizeof status.name - 1])
        abort();
    return 0;
}
