/* What /proc says about a process. Each of these fails quietly once the process has gone. */
#pragma once

#include "base/buffer.h"
#include "capture/process.h"

struct proc_status {
    struct cpu_times own;
    struct cpu_times children; /* those that it has waited for */
    bool has_exited;
};

struct proc_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    struct file_identity file;
};

bool proc_read_status(pid_t pid, struct proc_status *status);
/* To free, or NULL. */
char *proc_thread_name(pid_t pid, pid_t tid);
/* The words of the command line, each with its terminator. */
bool proc_read_command(pid_t pid, struct buffer *words);
bool proc_list_threads(pid_t pid, u32_vector *tids);
/* Visits the executable mappings, the program's own first. */
bool proc_each_code_mapping(pid_t pid, void (*visit)(void *context, const struct proc_mapping *),
                            void *context);
/* The number in a file of /proc/sys. */
bool proc_read_setting(const char *path, int64_t *value);
