#include "capture/inject/filters.h"

#include <linux/capability.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/map.h"
#include "capture/processes/proc_files.h"
#include "runtime/core/machine.h"
#include "runtime/core/seccomp_filter.h"

bool has_own_filter(pid_t pid)
{
    int64_t its_filters = 0, our_filters = 0, mode = 0;
    if (!proc_read_status_number(pid, "Seccomp", &mode) || !mode)
        return false;
    proc_read_status_number(getpid(), "Seccomp_filters", &our_filters);
    return !proc_read_status_number(pid, "Seccomp_filters", &its_filters) || !its_filters ||
           its_filters > our_filters;
}

bool can_read_filters(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    int64_t mode = 0;
    proc_read_status_number(getpid(), "Seccomp", &mode);
    return !mode && syscall(SYS_capget, &header, sets) == 0 &&
           sets->effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

/* The first that the filter does not allow, of those that dwell and its library make; or NULL. */
static const char *first_forbidden(const struct sock_fprog *filter)
{
#define CALL(name) \
    { \
#name, SYS_##name \
    }
    static const struct {
        const char *name;
        uint32_t number;
    } calls[] = {
        CALL(bind),        CALL(clock_gettime), CALL(close),          CALL(faccessat),
        CALL(getpid),      CALL(getppid),       CALL(gettid),         CALL(madvise),
        CALL(mmap),        CALL(mprotect),      CALL(mremap),         CALL(munlock),
        CALL(munmap),      CALL(nanosleep),     CALL(newfstatat),     CALL(openat),
        CALL(prctl),       CALL(prlimit64),     CALL(recvmsg),        CALL(process_vm_readv),
        CALL(sched_yield), CALL(sigaltstack),   CALL(rt_sigprocmask), CALL(socket),
        CALL(tgkill),
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (!seccomp_filter_allows(filter, MACHINE_AUDIT_ARCH, calls[i].number))
            return calls[i].name;
    return NULL;
}

/* `allowed` has the hashes of the filters that have passed. Threads mostly share theirs. */
static struct error *check_thread(pid_t tid, struct map *allowed)
{
    struct sock_filter instructions[BPF_MAXINSNS];
    int64_t mode = 0;
    long index = 0;
    for (long length; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, instructions)) > 0;
         index++) {
        uint64_t hash = hash_bytes(instructions, (size_t)length * sizeof *instructions);
        const char *forbidden = map_insert(allowed, hash)->number++
                                    ? NULL
                                    : first_forbidden(&(struct sock_fprog){
                                          .len = (unsigned short)length, .filter = instructions});
        if (forbidden)
            return error_new("its seccomp filter forbids %s, which dwell needs in it", forbidden);
    }
    return !index && proc_read_status_number(tid, "Seccomp", &mode) && mode
               ? error_new("its seccomp filter cannot be read, and might kill it for dwell's calls")
               : NULL;
}

struct error *filters_check(struct tracee *tracee)
{
    CLEANUP(map_deinit) struct map allowed = {0};
    struct error *error = NULL;
    vector_each (thread, &tracee->threads)
        error = error ?: check_thread(thread->tid, &allowed);
    tracee->allows_no_calls = error;
    return error;
}
