#include "capture/inject/machine.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "wire/registers.h"

enum {
    SYSTEM_CALL_SIZE = 2,
    /* The kernel's own results for a call that it will make again. */
    RESTART_FIRST = 512,
    RESTART_UNLESS_HANDLED = 514,
    RESTART_BY_BLOCK = 516,
    USER_CODE_SEGMENT = 0x33,
    DIRECTION_FLAG = 1 << 10,
    STACK_SEARCH_WORDS = 8192,
    LARGEST_SIGNAL_FRAME = 16 << 10,
    /* Words of a ucontext_t. */
    CONTEXT_STACK = 2,
    CONTEXT_STACK_SIZE = 4,
    CONTEXT_REGISTERS = 5,
};

static bool is_in_system_call(const struct user_regs_struct *registers)
{
    return (int64_t)registers->orig_rax >= 0;
}

static bool will_restart(const struct user_regs_struct *registers)
{
    return is_in_system_call(registers) && -registers->rax >= RESTART_FIRST &&
           -registers->rax <= RESTART_BY_BLOCK;
}

bool machine_undo_interruption(struct user_regs_struct *registers)
{
    if (!is_in_system_call(registers) || -registers->rax != EINTR ||
        registers->orig_rax == SYS_close)
        return false;
    registers->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    return true;
}

bool machine_has_thread_pointer(const struct user_regs_struct *registers)
{
    return registers->fs_base;
}

bool machine_read_ended_call(const struct user_regs_struct *registers, struct cut_call *call)
{
    *call = (struct cut_call){
        .arguments = {registers->rdi, registers->rsi, registers->rdx, registers->r10, registers->r8,
                      registers->r9},
        .done = -registers->rax == RESTART_UNLESS_HANDLED ? -EINTR : (int64_t)registers->rax,
        .number = (uint16_t)registers->orig_rax,
        .magic = CUT_CALL_MAGIC,
        .pc = registers->rip,
    };
    /* The `syscall` instruction leaves the pc in rcx. If they differ, a handler is about to run. */
    return is_in_system_call(registers) && registers->rcx == registers->rip;
}

/*
 * Makes it seem that the thread was interrupted in getpid. The kernel then gives it EINTR if a
 * signal handler runs as it resumes, and a process id otherwise.
 */
static void resume_by_getpid(struct paused_thread *thread)
{
    thread->registers.orig_rax = SYS_getpid;
    thread->registers.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->registers);
}

/* A goroutine's stack has no guard page. Go keeps the goroutine, which begins with its bounds, in
 * r14. */
static bool is_near_end_of_go_stack(const struct tracee *tracee,
                                    const struct user_regs_struct *registers)
{
    struct {
        uint64_t low, high;
    } stack;
    return tracee_read_some(tracee, registers->r14, &stack, sizeof stack) == sizeof stack &&
           registers->rsp - stack.low < FINISHER_STACK_SIZE && registers->rsp < stack.high &&
           __builtin_popcountll(stack.high - stack.low) == 1;
}

void machine_start_finishing(const struct tracee *tracee, struct paused_thread *thread,
                             const struct cut_call *call)
{
    uint64_t frame = thread->registers.rsp - RED_ZONE_SIZE - sizeof *call;
    if (is_near_end_of_go_stack(tracee, &thread->registers) ||
        !tracee_write(tracee, frame, call, sizeof *call))
        return;
    thread->registers.rsp = frame;
    thread->registers.rip = tracee->finisher.address + SYSTEM_CALL_SIZE;
    resume_by_getpid(thread);
}

bool machine_is_finishing(const struct tracee *tracee, const struct paused_thread *thread)
{
    static const uint8_t marker[] = {FINISHER_MARKER};
    uint8_t code[sizeof marker];
    return tracee_read(tracee, thread->registers.rip, code, sizeof code) &&
           memcmp(code, marker, sizeof marker) == 0;
}

void machine_continue_finishing(struct paused_thread *thread)
{
    struct user_regs_struct *registers = &thread->registers;
    if ((int64_t)registers->rax < 0 || registers->orig_rax == SYS_getpid)
        return; /* it restarts, has failed, or was told by an earlier pause */
    registers->rbx = registers->rax + 1;
    resume_by_getpid(thread);
}

/* Signal frames are known by their code segment, and by the stack that they lead back to. */
void machine_list_resumptions(const struct tracee *tracee, const struct paused_thread *thread,
                              resumption_vector *resumptions)
{
    const struct user_regs_struct *registers = &thread->registers;
    uint64_t sp = registers->rsp & -sizeof sp;
    vector_push(resumptions, {registers->rip, sp});
    if (will_restart(registers))
        vector_push(resumptions, {registers->rip - SYSTEM_CALL_SIZE, sp});
    uint64_t words[STACK_SEARCH_WORDS];
    /* A thread's own block lies just above its stack, so there is no frame beyond that. */
    size_t size = LESSER(registers->fs_base - sp, sizeof words);
    size_t count = tracee_read_some(tracee, sp, words, size) / sizeof *words;
    for (size_t i = 0; i + 1 < count; i++)
        if (words[i] == CUT_CALL_MAGIC)
            vector_push(resumptions, {words[i + 1], sp + (i + 2) * sizeof sp + RED_ZONE_SIZE});
    for (size_t i = 0; i + CONTEXT_REGISTERS + REG_CSGSFS < count; i++) {
        const uint64_t *saved = words + i + CONTEXT_REGISTERS;
        if ((uint16_t)saved[REG_CSGSFS] == USER_CODE_SEGMENT &&
            (saved[REG_RSP] - (sp + i * sizeof sp) < LARGEST_SIGNAL_FRAME ||
             sp - words[i + CONTEXT_STACK] < words[i + CONTEXT_STACK_SIZE]))
            vector_push(resumptions, {saved[REG_RIP], saved[REG_RSP]});
    }
}

/* syscall; pop the registers of a struct step; ret $128 */
static const char gadget[] = "\x0f\x05\x58\x5f\x5e\x5a\x41\x5a\x41\x58\x41\x59\x59\x41\x5b\x9d"
                             "\xc2\x80\x00";

size_t machine_find_left_gadget(const struct tracee *tracee)
{
    char code[sizeof gadget - 1];
    return tracee_read(tracee, tracee->entry, code, sizeof code) &&
                   memcmp(code, gadget, sizeof code) == 0
               ? sizeof code
               : 0;
}

struct step {
    uint64_t rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, flags, pc;
    uint64_t passed[RED_ZONE_SIZE / sizeof(uint64_t)];
};

/* What the thread does after its errand, if dwell is killed. The last step passes the red zone. */
struct way_back {
    uint64_t gadget;
    struct step unblock_signals;
    struct step resume;
};

static struct way_back plan_way_back(const struct user_regs_struct *from, uint64_t gadget_address,
                                     uint64_t blocked)
{
    uint64_t mask_address = from->rsp - sizeof(struct step) - RED_ZONE_SIZE;
    uint64_t number = -from->rax == RESTART_BY_BLOCK ? SYS_restart_syscall : from->orig_rax;
    return (struct way_back){
        gadget_address,
        {SYS_rt_sigprocmask,
         SIG_SETMASK,
         mask_address,
         0,
         sizeof blocked,
         .flags = from->eflags,
         gadget_address,
         {blocked}},
        {will_restart(from) ? number : from->rax, from->rdi, from->rsi, from->rdx, from->r10,
         from->r8, from->r9, from->rcx, from->r11, from->eflags,
         from->rip - (will_restart(from) ? SYSTEM_CALL_SIZE : 0)},
    };
}

/* To the end of the gadget's system call. Returns the last stop, or 0 if the thread has gone. */
static int run_errand(pid_t tid, uint64_t gadget_address, struct user_regs_struct *registers,
                      bool *is_done)
{
    int status = 0;
    for (int stops = 0; stops < 2;) {
        bool is_stop_signal = status >> 16 == 0 && WSTOPSIG(status) == SIGSTOP;
        if (ptrace(PTRACE_SYSCALL, tid, 0, is_stop_signal ? SIGSTOP : 0L) != 0 ||
            !tracee_await_stop(tid, &status) || ptrace(PTRACE_GETREGS, tid, 0, registers) != 0)
            return 0;
        if (WSTOPSIG(status) == (SIGTRAP | 0x80))
            stops += registers->rip == gadget_address + SYSTEM_CALL_SIZE;
        else if (status >> 16 == 0 && WSTOPSIG(status) != SIGSTOP)
            return W_STOPCODE(SIGTRAP | 0x80); /* a fault of ours, which is not passed on */
    }
    *is_done = true;
    return status;
}

static int64_t borrow_thread(struct tracee *tracee, uint64_t function, long number,
                             const uint64_t arguments[6], uint64_t done_flag)
{
    /* One in a system call is in no restartable sequence, which moving it would spoil. */
    const struct paused_thread *thread = tracee->threads.items;
    vector_each (other, &tracee->threads)
        if (!is_in_system_call(&thread->registers))
            thread = other;
    uint64_t blocked = 0;
    if (!thread || ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof blocked, &blocked) != 0)
        return -ESRCH;
    struct way_back way = plan_way_back(&thread->registers, tracee->entry, blocked);
    uint64_t way_address = thread->registers.rsp - sizeof way;
    struct user_regs_struct errand = thread->registers;
    errand.rip = function ?: tracee->entry;
    errand.rsp = way_address + (function ? 0 : sizeof way.gadget);
    errand.eflags &= ~(uint64_t)DIRECTION_FLAG;
    errand.orig_rax = UINT64_MAX;
    errand.rax = (uint64_t)number;
    errand.rdi = arguments[0], errand.rsi = arguments[1], errand.rdx = arguments[2];
    errand.r10 = arguments[3], errand.r8 = arguments[4], errand.r9 = arguments[5];

    char code[sizeof gadget - 1];
    char stack[sizeof way - RED_ZONE_SIZE];
    if (!tracee_read(tracee, tracee->entry, code, sizeof code) ||
        !tracee_read(tracee, way_address, stack, sizeof stack))
        return -EFAULT;
    bool is_done = false;
    if (tracee_write(tracee, tracee->entry, gadget, sizeof code) &&
        tracee_write(tracee, way_address, &way, sizeof stack) &&
        ptrace(PTRACE_SETREGS, thread->tid, 0, &errand) == 0) {
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof blocked, &(uint64_t){UINT64_MAX});
        int status = done_flag ? tracee_run_until_set(tracee, thread->tid, done_flag, &is_done)
                               : run_errand(thread->tid, tracee->entry, &errand, &is_done);
        is_done &= status && tracee_settle(thread->tid, status);
        ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof blocked, &blocked);
        ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->registers);
    }
    tracee_write(tracee, way_address, stack, sizeof stack);
    tracee_write(tracee, tracee->entry, code, sizeof code);
    return !is_done ? -EIO : done_flag ? 0 : (int64_t)(function ? errand.rdi : errand.rax);
}

int64_t machine_run(struct tracee *tracee, uint64_t function, long number,
                    const uint64_t arguments[6])
{
    return borrow_thread(tracee, function, number, arguments, 0);
}

bool machine_run_freely(struct tracee *tracee, uint64_t function, uint64_t argument,
                        uint64_t done_flag)
{
    return borrow_thread(tracee, function, 0, (const uint64_t[6]){argument}, done_flag) == 0;
}
