/* One run of a Go program, whose memory is read while it runs. An exec ends the run. */
#pragma once

#include <sys/uio.h>

#include "capture/collect/collector.h"
#include "capture/go/runtime_layout.h"

struct go_process {
    struct collector *collector;
    pid_t pid;
    char name[TASK_NAME_SIZE];
    struct address_space code;
    const struct go_runtime_layout *layout;
    uint64_t bias;
    uint64_t start_time;
    int64_t attached_ns; /* 0 if its whole run is recorded */
    /* As last read. An object that was live can have been freed only if this has changed since. */
    uint32_t collections;
};

static inline struct module *go_process_module(const struct go_process *process)
{
    return process->code.executable;
}

static inline const struct go_table *go_process_table(const struct go_process *process)
{
    return &go_process_module(process)->rules.go;
}

static inline bool go_process_has(const struct go_process *process, enum go_feature feature)
{
    return !process->layout->refusals[feature];
}

static inline uint64_t go_number_at(const void *bytes, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, (const char *)bytes + offset, size);
    return number;
}

static inline struct iovec go_place(uint64_t address, size_t size)
{
    return (struct iovec){.iov_base = (void *)address, .iov_len = size};
}

/* These are false, with errno set, unless all was read. */
bool go_read(const struct go_process *process, uint64_t address, void *bytes, size_t size);
/* One after the other, in one system call. At most IOV_MAX places. */
bool go_read_places(const struct go_process *process, const struct iovec *places, size_t count,
                    void *bytes);
/* At an address of the layout's. */
bool go_read_variable(const struct go_process *process, uint64_t address, void *bytes, size_t size);
/* Appends the items of a global slice of pointers, but for those that it was `known` to have. */
bool go_read_pointers(const struct go_process *process, uint64_t slice, size_t known, size_t most,
                      u64_vector *pointers);

/* Reads `collections` again. False once the process has ended, or runs another program. */
bool go_process_refresh(struct go_process *process);
/* The frame of a return address, or of a function's entry plus one. */
struct code_frame go_process_frame(const struct go_process *process, uint64_t return_address);
/* Its name is empty if the address is not in the program's Go code. */
struct go_function go_process_function(const struct go_process *process, uint64_t address);
struct go_function go_frame_function(struct code_frame frame);
/* For what is no one thread's. */
struct thread_identity go_process_identity(const struct go_process *process);
/* Says what is wrong, as "PROBLEM of server: CAUSE". */
void go_process_notice(const struct go_process *process, uint32_t scope, const char *problem,
                       const char *cause);
