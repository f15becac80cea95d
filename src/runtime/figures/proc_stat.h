/* The parser of /proc/PID/stat. It allocates nothing, so it can run in programs and after a fork.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Numbered as proc(5) numbers them. Times are in clock ticks. */
enum proc_stat_field {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_CHILDREN_USER_TIME = 16,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_RESIDENT_PAGES = 24,
    STAT_START_CODE = 26,
    STAT_END_CODE = 27,
    STAT_START_STACK = 28,
    STAT_FIELDS,
};

struct proc_stat {
    char name[16];
    char state;                   /* R, S, D, T, Z and so on */
    uint64_t fields[STAT_FIELDS]; /* from STAT_PARENT on */
};

/* False unless the text has all those fields. */
bool proc_stat_parse(const char *text, struct proc_stat *result);
/* From the stat file of a process or a thread. False if that has gone. */
bool proc_stat_read(const char *path, struct proc_stat *result);
/* The state Z alone says only that the first thread has exited. */
bool proc_stat_has_exited(const struct proc_stat *status);
uint64_t proc_stat_time_ns(const struct proc_stat *status, enum proc_stat_field field);
