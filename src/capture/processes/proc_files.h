/* What /proc says about a process. Each of these fails quietly once the process has gone. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "unwind/module_file.h"

struct cpu_times {
    int64_t total_ns;
    int64_t kernel_ns;
};

struct proc_status {
    pid_t parent;
    struct cpu_times own;
    struct cpu_times children; /* those that it has waited for */
    int64_t start_ns;          /* on CLOCK_BOOTTIME, rounded down to 10 ms */
    bool is_exiting;           /* its first thread has begun to */
    bool is_zombie;            /* its first thread is */
    bool has_exited;
    bool is_uninterruptible; /* its state is D */
    bool is_fork;            /* that has not called exec */
    bool is_kernel_thread;
    bool is_kernel_worker; /* a thread, such as io_uring's, that never runs the program */
};

struct proc_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    struct file_identity file;
    bool is_code;
};

struct proc_mappings {
    VECTOR(struct proc_mapping) all; /* by address */
    struct buffer text;
};

struct proc_switches {
    uint64_t voluntary;
    uint64_t involuntary;
};

struct proc_descriptor {
    struct stat status;
    int64_t flags; /* as for open */
    int64_t position;
};

struct proc_system_call {
    long number;
    uint64_t arguments[6];
};

bool proc_read_status(pid_t pid, struct proc_status *status);
bool proc_read_thread_status(pid_t pid, pid_t tid, struct proc_status *status);
/* As wait() will give it. False unless all its threads are on their way out, and we may ask. */
bool proc_read_exit_status(pid_t pid, int *status);
/* False unless the thread is asleep in one. */
bool proc_read_system_call(pid_t pid, pid_t tid, struct proc_system_call *call);
/* To free, or NULL. */
char *proc_thread_name(pid_t pid, pid_t tid);
/* The words of the command line, each with its terminator. */
bool proc_read_command(pid_t pid, struct buffer *words);
/* Of a thread that is blocked in the kernel. 0 if it is running, or if that cannot be read. */
uint64_t proc_blocked_stack_pointer(pid_t pid, pid_t tid);
/* Copies as much of the process's memory as is mapped, and returns how much that was. */
size_t proc_read_memory(pid_t pid, uint64_t address, void *copy, size_t size);
bool proc_list_processes(u32_vector *pids);
bool proc_list_threads(pid_t pid, u32_vector *tids);
bool proc_read_switches(pid_t pid, pid_t tid, struct proc_switches *switches);
bool proc_list_children(pid_t pid, u32_vector *pids);
/* A line of /proc/PID/maps, into which the path then points. */
bool proc_parse_mapping(char *line, struct proc_mapping *mapping);
bool proc_read_mappings(pid_t pid, struct proc_mappings *mappings);
void proc_mappings_deinit(struct proc_mappings *mappings);
/* The first number of a line of /proc/PID/status, such as "TracerPid". */
bool proc_read_status_number(pid_t pid, const char *key, int64_t *value);
bool proc_read_descriptor(pid_t pid, int descriptor, struct proc_descriptor *file);
/* The number in a file of /proc/sys. */
bool proc_read_setting(const char *path, int64_t *value);
/* Its inode, or 0. The kind is "pid", "net" and so on. */
ino_t proc_namespace(pid_t pid, const char *kind);
/* By how much its time namespace shifts CLOCK_MONOTONIC. */
int64_t proc_clock_offset_ns(pid_t pid);
/* A fork keeps it, and an exec changes it. */
uint64_t proc_image_hash(pid_t pid);
/* Than dwell is. */
bool proc_is_in_other_namespace(pid_t pid, const char *kind);
/* Whether it runs in its parent's memory, as the child of a vfork does until its exec. */
bool proc_borrows_memory(pid_t pid);
/* The id that a thread has in its own PID namespace, or 0. */
pid_t proc_inner_id(pid_t pid, pid_t tid);
/* Of the file that it runs, or 0. */
ino_t proc_program_inode(pid_t pid);
/* The CPU time of all its threads, as the scheduler last added it up. 0 if it has gone. */
int64_t proc_cpu_clock_ns(pid_t pid);
