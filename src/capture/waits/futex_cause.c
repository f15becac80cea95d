/*
 * Mutexes, conditions, semaphores and joins all wait in futex(2), and the call does not say which
 * it is. But each waits for a typical value, and glibc's locks have a layout that their static
 * initialisers fix for good:
 *
 *   waits while the word is    for                              whose holder is in
 *   2                          a mutex; also Rust's, or stdio's `__owner`, if it is glibc's
 *   3, or 2                    a rwlock                         `__cur_writer`
 *   a thread id and a flag     a robust or priority mutex       the word itself
 *   a thread id                that thread's end
 *   anything else              a condition
 *
 * A holder is named only if all the memory around the word fits that layout, and the id is a live
 * thread's. Without such proof the kind stays in doubt until the stack has names.
 */
#include "capture/waits/futex_cause.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "capture/python/gil.h"
#include "wire/session.h"

enum {
    LOCKED_WITH_WAITERS = 2,
    RWLOCK_WORD_IN_USE = 2, /* a flag beside the bit that tells the phase */
    /* Two flags in `__readers`. A writer sets the second, and waits for readers to set the first.
     */
    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_HAS_WRITER = 2,
    MUTEX_KIND_BITS = 0x3ff,
    PID_MAX_LIMIT = 1 << 22,
    LOCK_PI2 = 13, /* FUTEX_LOCK_PI2, which older headers lack */
};

/* The thread as dwell numbers it, or 0 if there is none. */
static pid_t find_thread(struct futex_waiter waiter, uint32_t id, bool may_be_foreign)
{
    pid_t pid = waiter.probe->pid;
    if (!id || id >= PID_MAX_LIMIT)
        return 0;
    if (waiter.local_ids) {
        pid_t tid = thread_ids_translate(waiter.local_ids, pid, id | TID_IS_LOCAL);
        return tid < PID_MAX_LIMIT ? tid : 0;
    }
    /* Signal 0 is not sent: it only asks whether the thread exists. */
    int answer = may_be_foreign ? kill((pid_t)id, 0) : tgkill(pid, (pid_t)id, 0);
    return answer == 0 || errno == EPERM ? (pid_t)id : 0;
}

static bool is_shared(const struct futex_wait *futex)
{
    return !(futex->operation & FUTEX_PRIVATE_FLAG);
}

static void set_lock(struct futex_waiter waiter, struct wait_cause *cause, uint64_t address,
                     uint32_t owner)
{
    cause->kind = WAIT_LOCK;
    cause->is_kind_in_doubt = false;
    cause->variable = address;
    cause->may_have_holder = true;
    cause->holder = find_thread(waiter, owner, is_shared(&cause->futex));
    AUTO_FREE char *name = cause->holder ? proc_thread_name(cause->holder, cause->holder) : NULL;
    cause->holder = name ? cause->holder : 0;
    snprintf(cause->holder_name, sizeof cause->holder_name, "%s", name ?: "");
}

static bool describe_mutex(struct futex_waiter waiter, struct wait_cause *cause)
{
    const struct futex_wait *futex = &cause->futex;
    struct __pthread_mutex_s mutex;
    if (futex->address % _Alignof(pthread_mutex_t) ||
        !thread_probe_memory(waiter.probe, futex->address, &mutex, sizeof mutex) ||
        (unsigned)mutex.__lock > LOCKED_WITH_WAITERS || mutex.__kind & ~MUTEX_KIND_BITS ||
        mutex.__list.__prev || mutex.__list.__next || mutex.__nusers >= PID_MAX_LIMIT ||
        (unsigned)mutex.__owner >= PID_MAX_LIMIT)
        return false;
    /* Between two owners it is all zeroes, as much else is. Only glibc waits without a bitset. */
    bool is_owned = mutex.__owner && mutex.__nusers;
    if (!is_owned && ((int)futex->operation & FUTEX_CMD_MASK) != FUTEX_WAIT)
        return false;
    set_lock(waiter, cause, futex->address, is_owned ? (uint32_t)mutex.__owner : 0);
    return true;
}

static void describe_rwlock(struct futex_waiter waiter, struct wait_cause *cause)
{
    /* Readers, and the first writer, wait on one word. Other writers wait on the next. */
    uint64_t word = cause->futex.address / _Alignof(pthread_rwlock_t) * _Alignof(pthread_rwlock_t);
    uint64_t address = word - offsetof(struct __pthread_rwlock_arch_t, __wrphase_futex);
    struct __pthread_rwlock_arch_t lock;
    if (!thread_probe_memory(waiter.probe, address, &lock, sizeof lock) ||
        !(lock.__readers & RWLOCK_HAS_WRITER) || lock.__wrphase_futex > RWLOCK_WORD_IN_USE + 1 ||
        lock.__writers_futex > RWLOCK_WORD_IN_USE + 1 || lock.__pad3 || lock.__pad4 ||
        (unsigned)lock.__cur_writer >= PID_MAX_LIMIT ||
        lock.__flags > PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP)
        return;
    bool is_written = lock.__readers & RWLOCK_WRITE_PHASE;
    set_lock(waiter, cause, address, is_written ? (uint32_t)lock.__cur_writer : 0);
    cause->is_kind_in_doubt = !cause->holder;
}

static void describe_owner_in_word(struct futex_waiter waiter, struct wait_cause *cause)
{
    uint32_t word = 0;
    thread_probe_memory(waiter.probe, cause->futex.address, &word, sizeof word);
    set_lock(waiter, cause, cause->futex.address, word & FUTEX_TID_MASK);
}

static bool describe_join(struct futex_waiter waiter, struct wait_cause *cause)
{
    pid_t joined = is_shared(&cause->futex) ? find_thread(waiter, cause->futex.expected, false) : 0;
    if (!joined)
        return false;
    cause->kind = WAIT_CHILD;
    cause->is_kind_in_doubt = false;
    cause->variable = 0;
    cause->object = format_string("thread %d", joined);
    return true;
}

void futex_describe(struct futex_waiter waiter, struct wait_cause *cause)
{
    const struct futex_wait *futex = &cause->futex;
    int command = (int)futex->operation & FUTEX_CMD_MASK;
    uint32_t expected = futex->expected, holder;
    if (python_gil_has(&waiter.python, waiter.probe->tid, futex->address, &holder)) {
        set_lock(waiter, cause, 0, holder);
        cause->object = copy_string("GIL");
        /* One that has just let go waits for another to take it, and is no holder of it. */
        if (cause->holder == waiter.probe->tid)
            set_lock(waiter, cause, 0, 0);
        return;
    }
    cause->variable = futex->address;
    cause->is_kind_in_doubt = true;
    cause->kind = expected == LOCKED_WITH_WAITERS ? WAIT_LOCK : WAIT_CONDITION;
    bool is_robust = is_shared(futex) && expected & FUTEX_WAITERS &&
                     find_thread(waiter, expected & ~FUTEX_WAITERS, true);
    if (command == FUTEX_LOCK_PI || command == LOCK_PI2 || is_robust)
        describe_owner_in_word(waiter, cause);
    else if (expected == LOCKED_WITH_WAITERS && describe_mutex(waiter, cause))
        return;
    else if (command == FUTEX_WAIT_BITSET && (expected | 1) == RWLOCK_WORD_IN_USE + 1)
        describe_rwlock(waiter, cause);
    else if (!describe_join(waiter, cause) && command == FUTEX_WAIT &&
             expected == LOCKED_WITH_WAITERS)
        cause->is_kind_in_doubt = false; /* one of glibc's own, as in malloc or stdio */
}
