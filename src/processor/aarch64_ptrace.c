/*
 * The injector's part of the table for aarch64.
 *
 * This kernel settles an interrupted system call before it stops a thread, and then forgets it:
 * - A call that is to be restarted already has the pc moved back and x0 restored. If the pc is
 *   still there when a signal handler runs, the kernel turns that into EINTR after all.
 * - Any other has its result in x0, in place of its first argument.
 * So the instructions around the pc tell whether a thread is in a call, and the rest is worked out
 * in `read_call`.
 */
#include <asm/sigcontext.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

#include "base/file.h"
#include "processor/ptrace_support.h"

enum {
    SYSTEM_CALL_SIZE = 4,
    NO_CALL = -1,
    NUMBER_REGISTER = 8,
    DIRECTION_REGISTER = 7, /* at a stop of PTRACE_SYSCALL: 0 before the call, 1 after it */
    RESTART_UNLESS_HANDLED = 514,
    BRANCH_TYPE_BITS = 3 << 10, /* of pstate: the next instruction must be a branch target */
    LARGEST_SIGNAL_FRAME = 16 << 10,
    LARGEST_VECTOR_STATE = 16 << 10,
    HAS_SVE_STATE = 1, /* in the flags of the kernel's struct user_sve_header */
    SVE_FLAGS_OFFSET = 12,
};

/* The kernel's struct rt_sigframe, as far as rt_sigreturn reads it. */
struct signal_frame {
    char information[sizeof(siginfo_t)];
    uint64_t flags_and_link[2];
    stack_t stack;
    uint64_t mask[16];
    _Alignas(16) uint64_t fault_address;
    struct user_regs_struct general;
    _Alignas(16) struct fpsimd_context vectors;
    struct _aarch64_ctx end[2];
};

_Static_assert(offsetof(struct signal_frame, general) == 312 &&
                   offsetof(struct signal_frame, mask) == 168,
               "the finisher has these offsets");

static bool transfer(enum __ptrace_request request, pid_t tid, long set, void *bytes, size_t size)
{
    return ptrace(request, tid, set, &(struct iovec){.iov_base = bytes, .iov_len = size}) == 0;
}

static bool set_call_number(pid_t tid, int number)
{
    return transfer(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
}

static bool is_system_call_at(pid_t tid, uint64_t address)
{
    /* A whole word at an odd place could run off the end of the mapping. */
    uint64_t word = (uint64_t)ptrace(PTRACE_PEEKTEXT, tid, address & -sizeof word, 0);
    return (uint32_t)(word >> 8 * (address % sizeof word)) == INSTRUCTION_SYSTEM_CALL;
}

/* The kernel has kept it, but shows it only in /proc, and only while the call has a number. */
static bool read_first_argument(pid_t tid, thread_registers *registers)
{
    AUTO_FREE char *path = format_string("/proc/%d/syscall", tid);
    AUTO_BUFFER struct buffer line = {0};
    bool is_read = set_call_number(tid, SYS_getpid) && read_file(path, BUFSIZ, &line);
    set_call_number(tid, NO_CALL);
    const char *arguments = is_read ? strchr(buffer_string(&line), ' ') : NULL;
    registers->first_argument = arguments ? strtoull(arguments, NULL, 16) : 0;
    return arguments;
}

/*
 * A thread that is returning from a signal handler looks the same as one that is returning from the
 * call which the signal ended. But the frame that its registers came from is still below its stack.
 */
static bool is_back_from_handler(pid_t tid, const struct user_regs_struct *general)
{
    char below[LARGEST_SIGNAL_FRAME];
    struct iovec pages[LARGEST_SIGNAL_FRAME / SMALLEST_PAGE], copies[COUNT_OF(pages)];
    /* Downwards, as a read ends at the first page that is not there. */
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        size_t depth = (i + 1) * SMALLEST_PAGE;
        pages[i] = (struct iovec){(void *)(general->sp - depth), SMALLEST_PAGE};
        copies[i] = (struct iovec){below + sizeof below - depth, SMALLEST_PAGE};
    }
    ssize_t copied = process_vm_readv(tid, copies, COUNT_OF(pages), pages, COUNT_OF(pages), 0);
    size_t size = (size_t)GREATER(copied, 0) / SMALLEST_PAGE * SMALLEST_PAGE;
    return memmem(below + sizeof below - size, size, general,
                  offsetof(struct user_regs_struct, pstate));
}

static bool has_descriptor(pid_t tid, uint64_t descriptor, const char *kind)
{
    AUTO_FREE char *path = format_string("/proc/%d/fd/%lu", tid, descriptor);
    char target[32] = "";
    return readlink(path, target, sizeof target - 1) > 0 && starts_with(target, kind);
}

/*
 * Whether the call is one that fails with EINTR when no handler runs, as signal(7) lists them.
 * After a handler on a stack of its own, the first argument is one that the handler left, and
 * hardly fits.
 */
static bool fails_at_a_stop(pid_t tid, const thread_registers *registers)
{
    switch (registers->general.regs[NUMBER_REGISTER]) {
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return has_descriptor(tid, registers->first_argument, "anon_inode:[eventpoll]");
    case SYS_io_uring_enter:
        return has_descriptor(tid, registers->first_argument, "anon_inode:[io_uring]");
    case SYS_rt_sigtimedwait:
    case SYS_io_getevents:
        return registers->first_argument >= SMALLEST_PAGE;
    case SYS_semop:
    case SYS_semtimedop:
        return registers->first_argument <= INT32_MAX;
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
        return has_descriptor(tid, registers->first_argument, "socket:");
    case SYS_splice:
        return has_descriptor(tid, registers->first_argument, "socket:") ||
               has_descriptor(tid, registers->general.regs[2], "socket:");
    default:
        return false;
    }
}

static void read_call(pid_t tid, int number, thread_registers *registers)
{
    const struct user_regs_struct *general = &registers->general;
    int64_t result = (int64_t)general->regs[0];
    if (number != NO_CALL) {
        registers->phase = general->regs[DIRECTION_REGISTER] ? CALL_HAS_ENDED : CALL_IS_BEGINNING;
    } else if (is_system_call_at(tid, general->pc)) {
        registers->phase = CALL_IS_NEXT;
    } else if (is_system_call_at(tid, general->pc - SYSTEM_CALL_SIZE)) {
        registers->phase = CALL_HAS_ENDED;
        registers->is_interrupted =
            (result >= 0 || result == -EINTR) && read_first_argument(tid, registers) &&
            (result >= 0 || fails_at_a_stop(tid, registers)) && !is_back_from_handler(tid, general);
    }
}

static bool get_registers(pid_t tid, thread_registers *registers)
{
    int number;
    *registers = (thread_registers){0};
    if (!transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &registers->general,
                  sizeof registers->general) ||
        !transfer(PTRACE_GETREGSET, tid, NT_ARM_TLS, &registers->thread_pointer,
                  sizeof registers->thread_pointer) ||
        !transfer(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof number))
        return false;
    read_call(tid, number, registers);
    return true;
}

static bool set_registers(pid_t tid, const thread_registers *registers)
{
    struct user_regs_struct general = registers->general;
    return transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &general, sizeof general);
}

static void number_registers(const thread_registers *from, uint64_t *numbered)
{
    memcpy(numbered, &from->general, REGISTER_COUNT * sizeof *numbered);
}

static struct resumption position(const thread_registers *registers)
{
    return (struct resumption){.pc = registers->general.pc, .sp = registers->general.sp};
}

static uint64_t thread_pointer(const thread_registers *registers)
{
    return registers->thread_pointer;
}

static uint64_t goroutine(const thread_registers *registers)
{
    return registers->general.regs[REGISTER_GOROUTINE];
}

/* A frame has the vectors' header, and a stack pointer just above it or a sigaltstack. */
static void find_signal_frames(uint64_t sp, const uint64_t *words, size_t count,
                               resumption_vector *resumptions)
{
    const size_t header = offsetof(struct signal_frame, vectors) / sizeof *words;
    for (size_t i = 0; i + header < count; i++) {
        if (words[i + header] != ((uint64_t)sizeof(struct fpsimd_context) << 32 | FPSIMD_MAGIC))
            continue;
        struct signal_frame frame;
        memcpy(&frame, words + i, header * sizeof *words);
        if (frame.general.sp - (sp + i * sizeof sp) < LARGEST_SIGNAL_FRAME ||
            sp - (uintptr_t)frame.stack.ss_sp < frame.stack.ss_size)
            vector_push(resumptions, {.pc = frame.general.pc, .sp = frame.general.sp});
    }
}

static bool is_in_system_call(const thread_registers *registers)
{
    return registers->phase != CALL_NONE;
}

/* The pc has been moved back already. */
static bool will_restart(const thread_registers *registers)
{
    (void)registers;
    return false;
}

static bool undo_interruption(thread_registers *registers)
{
    if (!registers->is_interrupted || (int64_t)registers->general.regs[0] != -EINTR)
        return false;
    registers->general.regs[0] = registers->first_argument;
    registers->general.pc -= SYSTEM_CALL_SIZE;
    registers->phase = CALL_WAS_UNDONE;
    registers->is_interrupted = false;
    registers->was_redirected = true;
    return true;
}

static bool read_ended_call(const thread_registers *registers, struct cut_call *call)
{
    const struct user_regs_struct *general = &registers->general;
    bool is_before = registers->phase == CALL_IS_NEXT || registers->phase == CALL_WAS_UNDONE;
    *call = (struct cut_call){.number = (uint16_t)general->regs[NUMBER_REGISTER],
                              .magic = CUT_CALL_MAGIC,
                              .pc = general->pc + (is_before ? SYSTEM_CALL_SIZE : 0)};
    memcpy(call->arguments, general->regs, sizeof call->arguments);
    call->done = registers->phase == CALL_IS_NEXT        ? -RESTART_UNLESS_HANDLED
                 : registers->phase == CALL_WAS_UNDONE   ? -EINTR
                 : registers->phase == CALL_IS_BEGINNING ? -ENOSYS
                                                         : (int64_t)general->regs[0];
    if (registers->phase != CALL_HAS_ENDED)
        return registers->phase != CALL_NONE;
    call->arguments[0] = registers->first_argument;
    return registers->is_interrupted;
}

static void send_to(thread_registers *registers, uint64_t pc)
{
    registers->general.pc = pc;
    registers->general.pstate &= ~(uint64_t)BRANCH_TYPE_BITS;
    registers->phase = CALL_IS_NEXT;
    registers->is_interrupted = false;
    registers->was_redirected = true;
}

/* See runtime/injected/finisher_aarch64.h. `no_time` is the address of a timespec of zero. */
static void ask_question(thread_registers *registers, uint64_t pc, uint64_t no_time)
{
    unsigned long long *x = registers->general.regs;
    x[0] = x[1] = x[3] = 0;
    x[2] = no_time;
    x[NUMBER_REGISTER] = SYS_ppoll;
    send_to(registers, pc);
}

/* With a frame from which rt_sigreturn resumes the thread as it is now. */
static struct detour begin_detour(pid_t tid, const thread_registers *from, uint64_t blocked,
                                  uint64_t stack)
{
    /* The kernel passes over a sigaltstack whose flags make no sense. */
    struct signal_frame frame = {
        .stack.ss_flags = -1,
        .mask = {blocked},
        .general = from->general,
        .vectors.head = {.magic = FPSIMD_MAGIC, .size = sizeof frame.vectors}};
    struct user_fpsimd_struct vectors = {0};
    transfer(PTRACE_GETREGSET, tid, NT_PRFPREG, &vectors, sizeof vectors);
    memcpy(frame.vectors.vregs, vectors.vregs, sizeof vectors.vregs);
    frame.vectors.fpsr = vectors.fpsr;
    frame.vectors.fpcr = vectors.fpcr;
    struct detour detour = {.registers = *from,
                            .frame_address = (stack - RED_ZONE_SIZE - sizeof frame) &
                                             -_Alignof(struct signal_frame)};
    detour.registers.general.sp = detour.frame_address;
    buffer_add(&detour.frame, &frame, sizeof frame);
    return detour;
}

static struct detour plan_finishing(pid_t tid, const thread_registers *from, uint64_t finisher,
                                    uint64_t stack, const struct cut_call *call)
{
    thread_registers after = *from;
    after.general.pc = call->pc;
    struct detour detour = begin_detour(tid, &after, 0, stack);
    _Static_assert(sizeof *call + sizeof(struct timespec) <= sizeof(siginfo_t), "both fit there");
    memcpy(detour.frame.items, call, sizeof *call);
    ask_question(&detour.registers, finisher, detour.frame_address + sizeof *call);
    return detour;
}

static bool interrupt_finisher(thread_registers *registers)
{
    unsigned long long *x = registers->general.regs;
    if (registers->phase != CALL_HAS_ENDED || (int64_t)x[0] < 0)
        return false; /* its call restarts or has failed */
    x[9] = x[0] + 1;
    ask_question(registers, registers->general.pc + FINISHER_QUESTION_OFFSET, x[10]);
    return true;
}

static bool has_pending_signal(pid_t tid)
{
    siginfo_t pending;
    return ptrace(PTRACE_PEEKSIGINFO, tid, &(struct __ptrace_peeksiginfo_args){.nr = 1}, &pending) >
               0 ||
           ptrace(PTRACE_PEEKSIGINFO, tid,
                  &(struct __ptrace_peeksiginfo_args){.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1},
                  &pending) > 0;
}

/* It collects nothing, so a thread that is killed meanwhile is left for the usual code to find. */
static bool run_to_edge_of_call(pid_t tid)
{
    siginfo_t stop;
    return ptrace(PTRACE_SYSCALL, tid, 0, 0) == 0 &&
           waitid(P_PID, (id_t)tid, &stop, WEXITED | WNOWAIT | __WALL) == 0 &&
           stop.si_code == CLD_TRAPPED && stop.si_status == (SIGTRAP | 0x80);
}

/*
 * A signal that came during the pause has to end the call that the thread was in. After a redirect
 * its handler would instead run before the call. So the thread is led into the call first, and the
 * kernel decides as it would have.
 */
static void prepare_release(pid_t tid, const thread_registers *registers)
{
    uint64_t blocked;
    if (!registers->was_redirected || !has_pending_signal(tid) ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof blocked, &blocked) != 0)
        return;
    ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &(uint64_t){UINT64_MAX});
    bool has_entered = run_to_edge_of_call(tid);
    ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &blocked);
    thread_registers after;
    /* The signal may be for another thread, or have no handler. Then the call must not fail. */
    if (has_entered && registers->phase == CALL_WAS_UNDONE &&
        ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && run_to_edge_of_call(tid) &&
        get_registers(tid, &after) && (int64_t)after.general.regs[0] == -EINTR) {
        after.general.regs[0] = (uint64_t)-RESTART_UNLESS_HANDLED;
        set_registers(tid, &after);
    }
}

/* svc #0; mov x8, #139; svc #0. The second is rt_sigreturn, for if dwell is killed. */
#define GADGET "\x01\x00\x00\xd4\x68\x11\x80\xd2\x01\x00\x00\xd4"

/* A system call cuts SVE's registers down to 128 bits, and a running thread may be using more. */
static void save_long_vectors(pid_t tid, struct buffer *saved)
{
    vector_reserve(saved, LARGEST_VECTOR_STATE);
    struct iovec state = {.iov_base = saved->items, .iov_len = LARGEST_VECTOR_STATE};
    if (ptrace(PTRACE_GETREGSET, tid, NT_ARM_SVE, &state) == 0 &&
        saved->items[SVE_FLAGS_OFFSET] & HAS_SVE_STATE)
        saved->count = state.iov_len;
}

static struct detour plan_remote_call(pid_t tid, const thread_registers *from, uint64_t blocked,
                                      uint64_t gadget, const struct remote_call *call)
{
    struct detour detour = begin_detour(tid, from, blocked, from->general.sp);
    save_long_vectors(tid, &detour.vectors);
    unsigned long long *x = detour.registers.general.regs;
    memcpy(x, call->arguments, sizeof call->arguments);
    x[NUMBER_REGISTER] = (uint64_t)call->number;
    x[REGISTER_LINK] = gadget;
    send_to(&detour.registers, call->function ?: gadget);
    return detour;
}

/* Whether the kernel goes on with the call through restart_syscall, which knows the time left. */
static bool restarts_by_block(const unsigned long long *x)
{
    enum {
        FUTEX_COMMAND_BITS = 0x7f,
        WAIT = 0
    };
    uint64_t command = x[1] & FUTEX_COMMAND_BITS;
    return x[NUMBER_REGISTER] == SYS_nanosleep ||
           (x[NUMBER_REGISTER] == SYS_clock_nanosleep && !(x[1] & TIMER_ABSTIME)) ||
           (x[NUMBER_REGISTER] == SYS_futex && command == WAIT && x[3]);
}

static void end_remote_call(pid_t tid, thread_registers *registers, const struct detour *detour)
{
    if (registers->phase == CALL_IS_NEXT && !registers->was_redirected &&
        restarts_by_block(registers->general.regs))
        registers->general.regs[NUMBER_REGISTER] = SYS_restart_syscall;
    registers->was_redirected |= registers->phase == CALL_IS_NEXT;
    if (detour->vectors.count)
        transfer(PTRACE_SETREGSET, tid, NT_ARM_SVE, detour->vectors.items, detour->vectors.count);
    set_registers(tid, registers);
}

/* A function passes its result as the second argument of the gadget's system call. */
static int64_t remote_call_result(const thread_registers *registers, const struct remote_call *call)
{
    return (int64_t)registers->general.regs[call->function ? 1 : 0];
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
