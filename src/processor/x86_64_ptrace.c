/* The injector's part of the table for x86-64. */
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "processor/ptrace_support.h"
#include "wire/registers.h"

enum {
    SYSTEM_CALL_SIZE = 2,
    /* ERESTARTSYS and its relatives: the kernel's internal results for a call that it restarts. */
    RESTART_FIRST = 512,
    RESTART_UNLESS_HANDLED = 514,
    RESTART_BY_BLOCK = 516,
    USER_CODE_SEGMENT = 0x33,
    DIRECTION_FLAG = 1 << 10,
    LARGEST_SIGNAL_FRAME = 16 << 10,
    /* Words of a ucontext_t. */
    CONTEXT_STACK = 2,
    CONTEXT_STACK_SIZE = 4,
    CONTEXT_REGISTERS = 5,
};

static bool get_registers(pid_t tid, thread_registers *registers)
{
    return ptrace(PTRACE_GETREGS, tid, 0, registers) == 0;
}

static bool set_registers(pid_t tid, const thread_registers *registers)
{
    return ptrace(PTRACE_SETREGS, tid, 0, registers) == 0;
}

static void number_registers(const thread_registers *from, uint64_t *numbered)
{
    const uint64_t values[REGISTER_COUNT] = {from->rax, from->rdx, from->rcx, from->rbx, from->rsi,
                                             from->rdi, from->rbp, from->rsp, from->r8,  from->r9,
                                             from->r10, from->r11, from->r12, from->r13, from->r14,
                                             from->r15, from->rip};
    memcpy(numbered, values, sizeof values);
}

static struct resumption position(const thread_registers *registers)
{
    return (struct resumption){.pc = registers->rip, .sp = registers->rsp};
}

static uint64_t thread_pointer(const thread_registers *registers)
{
    return registers->fs_base;
}

static uint64_t goroutine(const thread_registers *registers)
{
    return registers->r14;
}

/* A saved context has the user code segment, and a stack pointer just above it or a sigaltstack. */
static void find_signal_frames(uint64_t sp, const uint64_t *words, size_t count,
                               resumption_vector *resumptions)
{
    for (size_t i = 0; i + CONTEXT_REGISTERS + REG_CSGSFS < count; i++) {
        const uint64_t *saved = words + i + CONTEXT_REGISTERS;
        if ((uint16_t)saved[REG_CSGSFS] == USER_CODE_SEGMENT &&
            (saved[REG_RSP] - (sp + i * sizeof sp) < LARGEST_SIGNAL_FRAME ||
             sp - words[i + CONTEXT_STACK] < words[i + CONTEXT_STACK_SIZE]))
            vector_push(resumptions, {.pc = saved[REG_RIP], .sp = saved[REG_RSP]});
    }
}

static bool is_in_system_call(const thread_registers *registers)
{
    return (int64_t)registers->orig_rax >= 0;
}

static bool will_restart(const thread_registers *registers)
{
    return is_in_system_call(registers) && -registers->rax >= RESTART_FIRST &&
           -registers->rax <= RESTART_BY_BLOCK;
}

static bool undo_interruption(thread_registers *registers)
{
    if (!is_in_system_call(registers) || -registers->rax != EINTR ||
        registers->orig_rax == SYS_close)
        return false;
    registers->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    return true;
}

static bool read_ended_call(const thread_registers *registers, struct cut_call *call)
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
static void resume_by_getpid(thread_registers *registers)
{
    registers->orig_rax = SYS_getpid;
    registers->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
}

static struct detour plan_finishing(pid_t tid, const thread_registers *from, uint64_t finisher,
                                    uint64_t stack, const struct cut_call *call)
{
    (void)tid;
    struct detour detour = {.registers = *from,
                            .frame_address = stack - RED_ZONE_SIZE - sizeof *call};
    buffer_add(&detour.frame, call, sizeof *call);
    detour.registers.rsp = detour.frame_address;
    detour.registers.rip = finisher + SYSTEM_CALL_SIZE;
    resume_by_getpid(&detour.registers);
    return detour;
}

/* The kernel decides what becomes of an interrupted call only after the stop. */
static void prepare_release(pid_t tid, const thread_registers *registers)
{
    (void)tid, (void)registers;
}

static bool interrupt_finisher(thread_registers *registers)
{
    if ((int64_t)registers->rax < 0 || registers->orig_rax == SYS_getpid)
        return false; /* its call restarts or has failed, or an earlier pause has told it */
    registers->rbx = registers->rax + 1;
    resume_by_getpid(registers);
    return true;
}

/* syscall; pop the registers of a struct gadget_frame; ret $128 */
#define GADGET "\x0f\x05\x58\x5f\x5e\x5a\x41\x5a\x41\x58\x41\x59\x59\x41\x5b\x9d\xc2\x80\x00"

struct gadget_frame {
    uint64_t rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, flags, pc;
    uint64_t skipped[RED_ZONE_SIZE / sizeof(uint64_t)];
};

/*
 * If dwell is killed, the borrowed thread passes through the gadget once more to restore its signal
 * mask, and then returns to its own code. What the last frame skips is the thread's red zone.
 */
struct recovery {
    uint64_t return_address; /* of a function that dwell calls */
    struct gadget_frame unblock_signals;
    struct gadget_frame resume;
};

static struct recovery plan_recovery(const thread_registers *from, uint64_t gadget,
                                     uint64_t blocked)
{
    uint64_t mask_address = from->rsp - sizeof(struct gadget_frame) - RED_ZONE_SIZE;
    uint64_t number = -from->rax == RESTART_BY_BLOCK ? SYS_restart_syscall : from->orig_rax;
    return (struct recovery){
        .return_address = gadget,
        .unblock_signals = {.rax = SYS_rt_sigprocmask,
                            .rdi = SIG_SETMASK,
                            .rsi = mask_address,
                            .r10 = sizeof blocked,
                            .flags = from->eflags,
                            .pc = gadget,
                            .skipped = {blocked}},
        .resume = {.rax = will_restart(from) ? number : from->rax,
                   .rdi = from->rdi,
                   .rsi = from->rsi,
                   .rdx = from->rdx,
                   .r10 = from->r10,
                   .r8 = from->r8,
                   .r9 = from->r9,
                   .rcx = from->rcx,
                   .r11 = from->r11,
                   .flags = from->eflags,
                   .pc = from->rip - (will_restart(from) ? SYSTEM_CALL_SIZE : 0)},
    };
}

static struct detour plan_remote_call(pid_t tid, const thread_registers *from, uint64_t blocked,
                                      uint64_t gadget, const struct remote_call *call)
{
    (void)tid;
    struct recovery recovery = plan_recovery(from, gadget, blocked);
    struct detour detour = {.registers = *from, .frame_address = from->rsp - sizeof recovery};
    buffer_add(&detour.frame, &recovery, sizeof recovery - RED_ZONE_SIZE);
    thread_registers *to = &detour.registers;
    to->rip = call->function ?: gadget;
    to->rsp = detour.frame_address + (call->function ? 0 : sizeof recovery.return_address);
    to->eflags &= ~(uint64_t)DIRECTION_FLAG;
    to->orig_rax = UINT64_MAX; /* so that the kernel restarts nothing */
    to->rax = (uint64_t)call->number;
    to->rdi = call->arguments[0], to->rsi = call->arguments[1], to->rdx = call->arguments[2];
    to->r10 = call->arguments[3], to->r8 = call->arguments[4], to->r9 = call->arguments[5];
    return detour;
}

static void end_remote_call(pid_t tid, thread_registers *registers, const struct detour *detour)
{
    (void)detour;
    set_registers(tid, registers);
}

/* A function passes its result as the second argument of the gadget's system call. */
static int64_t remote_call_result(const thread_registers *registers, const struct remote_call *call)
{
    return (int64_t)(call->function ? registers->rsi : registers->rax);
}

const struct ptrace_support host_ptrace_support = {
    .get_registers = get_registers,
    .set_registers = set_registers,
    .number_registers = number_registers,
    .position = position,
    .thread_pointer = thread_pointer,
    .goroutine = goroutine,
    .find_signal_frames = find_signal_frames,
    .system_call_size = SYSTEM_CALL_SIZE,
    .is_in_system_call = is_in_system_call,
    .will_restart = will_restart,
    .undo_interruption = undo_interruption,
    .read_ended_call = read_ended_call,
    .plan_finishing = plan_finishing,
    .interrupt_finisher = interrupt_finisher,
    .prepare_release = prepare_release,
    .gadget = {.start = GADGET, .length = sizeof GADGET - 1},
    .plan_remote_call = plan_remote_call,
    .end_remote_call = end_remote_call,
    .remote_call_result = remote_call_result,
};
