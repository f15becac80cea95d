/* This process's link to its recorder. It holds no descriptor. All of it is signal-safe. */
#pragma once

#include "runtime/core/machine.h"

/* Maps the session that the environment names. False if there is none that we can use. */
bool connection_open(char *const *environment);
/* The DWELL_SESSION=VALUE that connection_open used. */
const char *connection_setting(void);
/* Maps the session behind the descriptor, which it closes. NULL if it cannot. */
struct session *connection_map_session(long descriptor);
/* For a recorder that has attached, and its mapped session. */
bool connection_adopt(struct session *mapped, const struct attachment *attachment);
/* In Go: a ring does not end with the thread that claimed it. */
void connection_share_rings(bool is_on);
/* Unmaps the session. No other thread may be using it. */
void connection_close(void);
/* In the child of a fork, which is not connected until it calls this. */
bool connection_resume_in_child(void);
/*
 * Call it before a seccomp filter takes effect: those system calls are never made from now on. If
 * recording cannot do without one of them, the process is disconnected, and it returns false.
 */
bool connection_heed_filter(const struct system_call_set *forbidden);
/* NULL when not connected, or when the recording has ended. */
struct session *connection_session(void);
/* Maps whole pages of the session's file. NULL if it cannot. */
void *connection_map(size_t offset, size_t size);
/* As `ulimit -v` sets it, in bytes. */
uint64_t connection_address_space_limit(void);
/*
 * The thread whose exit frees a ring that is claimed now, or 0 if it lasts as long as the process.
 */
uint32_t connection_ring_thread(void);
/* The id of the connected process in its own PID namespace. In a vfork child, it is the parent's.
 */
uint32_t connection_local_pid(void);
bool connection_awaits_execs(void);
/* Waits until the recorder is ready to stop the next program. It works in any forked child. */
void connection_announce_exec(void);
void connection_report(enum session_trouble trouble);
/* For a thread that has no ring to count it in. */
void connection_count_lost_event(void);

#pragma GCC visibility push(hidden)
extern uint64_t *connection_owner_word;
/* A private copy of session->layout, which the program is less likely to overwrite. */
extern struct session_layout connection_layout;
/* Copied at startup, as a server may later overwrite argv to set its title. */
extern char connection_program_name[EVENT_TASK_NAME_SIZE];
/* Zeroed unless the recorder attached. */
extern struct attachment connection_attachment;
#pragma GCC visibility pop

/* On the recorder's clock. */
static inline int64_t connection_now_ns(void)
{
    return machine_now_ns() - connection_attachment.clock_offset_ns;
}

/* This process image's ring_owner(), or 0 if it is not connected. */
static inline uint64_t connection_owner(void)
{
    return *connection_owner_word;
}
