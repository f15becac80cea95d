#include "runtime/figures/proc_stat.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Holds the fields that we read, even if each has 20 digits. */
    TEXT_SIZE = 1024
};

/* "PID (NAME) STATE NUMBER..." The name may hold any character, a parenthesis too. */
bool proc_stat_parse(const char *text, struct proc_stat *result)
{
    const char *name = strchr(text, '(');
    const char *name_end = name ? strrchr(++name, ')') : NULL;
    if (!name_end || name_end[1] != ' ' || !name_end[2])
        return false;
    *result = (struct proc_stat){.state = name_end[2]};
    size_t length = (size_t)(name_end - name);
    memcpy(result->name, name, length < sizeof result->name ? length : sizeof result->name - 1);
    const char *at = name_end + strlen(") S");
    for (int field = STAT_PARENT; field < STAT_FIELDS; field++) {
        char *end;
        result->fields[field] = strtoull(at, &end, 10);
        if (end == at)
            return false;
        at = end;
    }
    return true;
}

bool proc_stat_read(const char *path, struct proc_stat *result)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    char text[TEXT_SIZE];
    ssize_t length = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    text[length > 0 ? length : 0] = '\0';
    return proc_stat_parse(text, result) && result->state != 'X';
}

bool proc_stat_has_exited(const struct proc_stat *status)
{
    return status->state == 'Z' && status->fields[STAT_THREADS] <= 1;
}

uint64_t proc_stat_time_ns(const struct proc_stat *status, enum proc_stat_field field)
{
    return status->fields[field] * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
}
