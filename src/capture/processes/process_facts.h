/* What can be learnt of a process only while it is there: its command line, and how it ended. */
#pragma once

#include "capture/processes/proc_files.h"

/* Zeroed, nothing is known. */
struct process_facts {
    char *command;      /* as a shell would take it */
    int64_t command_ns; /* when it was read */
    pid_t inner_pid;
    int handle; /* a pidfd, plus one. From Linux 6.15 it has the status even after the end */
    bool has_status;
    int status; /* as wait() gives it */
    int64_t final_cpu_ns;
};

/* The words end with terminators. To free. */
NEVER_NULL char *command_line_of(struct text words);

void process_facts_read_birth(struct process_facts *facts, pid_t pid);
/* False if it has none yet, or none any more. */
bool process_facts_read_command(struct process_facts *facts, pid_t pid);
/* For one whose first thread has begun to exit. */
void process_facts_read_end(struct process_facts *facts, pid_t pid);
/* Asks the handle, for one that its parent has collected. */
void process_facts_read_status(struct process_facts *facts);
/* Takes what `news` has. */
void process_facts_merge(struct process_facts *facts, struct process_facts *news);
void process_facts_deinit(struct process_facts *facts);
