/*
 * To the kernel, stopping a thread is like sending it a signal: a system call that it is in ends
 * early. The program must not be able to tell. There are three kinds of call.
 *
 *  - One that has done nothing yet is restarted. The kernel arranges that for most, and
 *    the processor's `undo_interruption` for those that would fail with EINTR.
 *  - One that has done part of its work returns a short count. We push a `struct cut_call` on the
 *    thread's stack and send the thread to the finisher (runtime/injected/finisher.c), which
 *    does the rest and returns the sum to the original caller. It needs no tracer, so it works
 *    after detach too. A later pause sees that the thread is in it, and pushes nothing more.
 *  - One that cannot be resumed, such as a close that lingers, is waited out before the
 *    pause begins: see survey.c.
 *
 * Leaving blocked threads alone cannot replace the finisher. A running thread may enter a call just
 * as it is stopped, and a process with one thread has no other that could map memory for us.
 *
 * We cannot tell whether the pause caused a short count. So the finisher continues only where the
 * original call would have kept waiting, and otherwise returns the count as it is.
 *
 * The finisher is part of the library, where unwinders know it, so a thread can be cancelled in it.
 * If the process cannot map the library, the finisher alone is copied in.
 */
#include "capture/inject/transfers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/io_uring.h>
#include <linux/major.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "base/debug_log.h"
#include "capture/inject/remote_call.h"
#include "capture/processes/proc_files.h"

enum {
    PTMX_MINOR = 2,
    ZERO_MINOR = 5,
    URANDOM_MINOR = 9, /* full and random lie between */
    KERNEL_RESTART_ERROR = 512,
    NO_ARGUMENT = -1,
};

static const struct resumable_call {
    int number;
    enum remainder remainder;
    bool is_input;
    int descriptor; /* these are indexes of arguments */
    int size;
    int socket_flags;
} resumable_calls[] = {
    {.number = SYS_read,
     .remainder = REMAINDER_BUFFER,
     .is_input = true,
     .descriptor = 0,
     .size = 2,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_pread64,
     .remainder = REMAINDER_BUFFER,
     .is_input = true,
     .descriptor = 0,
     .size = 2,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_recvfrom,
     .remainder = REMAINDER_BUFFER,
     .is_input = true,
     .descriptor = 0,
     .size = 2,
     .socket_flags = 3},
    {.number = SYS_readv,
     .remainder = REMAINDER_VECTOR,
     .is_input = true,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_preadv,
     .remainder = REMAINDER_VECTOR,
     .is_input = true,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_preadv2,
     .remainder = REMAINDER_VECTOR,
     .is_input = true,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_recvmsg,
     .remainder = REMAINDER_MESSAGE,
     .is_input = true,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = 2},
    {.number = SYS_recvmmsg,
     .remainder = REMAINDER_MESSAGES,
     .is_input = true,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = 3},
    {.number = SYS_write,
     .remainder = REMAINDER_BUFFER,
     .is_input = false,
     .descriptor = 0,
     .size = 2,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_pwrite64,
     .remainder = REMAINDER_BUFFER,
     .is_input = false,
     .descriptor = 0,
     .size = 2,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_sendto,
     .remainder = REMAINDER_BUFFER,
     .is_input = false,
     .descriptor = 0,
     .size = 2,
     .socket_flags = 3},
    {.number = SYS_writev,
     .remainder = REMAINDER_VECTOR,
     .is_input = false,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_pwritev,
     .remainder = REMAINDER_VECTOR,
     .is_input = false,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_pwritev2,
     .remainder = REMAINDER_VECTOR,
     .is_input = false,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_sendmsg,
     .remainder = REMAINDER_MESSAGE,
     .is_input = false,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = 2},
    {.number = SYS_sendmmsg,
     .remainder = REMAINDER_MESSAGES,
     .is_input = false,
     .descriptor = 0,
     .size = NO_ARGUMENT,
     .socket_flags = 3},
    {.number = SYS_sendfile,
     .remainder = REMAINDER_REPEAT,
     .is_input = false,
     .descriptor = 0,
     .size = 3,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_splice,
     .remainder = REMAINDER_REPEAT,
     .is_input = false,
     .descriptor = 2,
     .size = 4,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_copy_file_range,
     .remainder = REMAINDER_REPEAT,
     .is_input = false,
     .descriptor = 2,
     .size = 4,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_getrandom,
     .remainder = REMAINDER_REPEAT,
     .is_input = true,
     .descriptor = NO_ARGUMENT,
     .size = 1,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_getdents64,
     .remainder = REMAINDER_REPEAT,
     .is_input = true,
     .descriptor = NO_ARGUMENT,
     .size = 2,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_io_getevents,
     .remainder = REMAINDER_REPEAT,
     .is_input = true,
     .descriptor = NO_ARGUMENT,
     .size = 1,
     .socket_flags = NO_ARGUMENT},
    {.number = SYS_io_pgetevents,
     .remainder = REMAINDER_REPEAT,
     .is_input = true,
     .descriptor = NO_ARGUMENT,
     .size = 1,
     .socket_flags = NO_ARGUMENT},
};

/* Sets the channel. False if the pause cannot have cut short a call on this descriptor. */
static bool find_channel(pid_t tid, struct cut_call *call)
{
    struct proc_descriptor file;
    if (!proc_read_descriptor(tid, call->descriptor, &file))
        return false;
    bool is_copy = call->remainder == REMAINDER_REPEAT;
    unsigned driver = major(file.status.st_rdev), device = minor(file.status.st_rdev);
    /* The kernel looks for signals between the pages of these, though they never wait. */
    if (S_ISREG(file.status.st_mode) || S_ISBLK(file.status.st_mode))
        return is_copy;
    if (S_ISCHR(file.status.st_mode) && driver == MEM_MAJOR)
        return is_copy || (device >= ZERO_MINOR && device <= URANDOM_MINOR);
    if (file.flags & O_NONBLOCK)
        return false;
    if (S_ISFIFO(file.status.st_mode)) {
        /* A read of a pipe, or a splice into one, waits only for its first byte. */
        call->channel = CHANNEL_PIPE;
        return !call->is_input && !is_copy;
    }
    if (S_ISCHR(file.status.st_mode)) {
        /* A pseudoterminal's master reports the other side's VMIN, and is not bound by it. */
        call->channel = CHANNEL_TERMINAL;
        return !(call->is_input && driver == TTYAUX_MAJOR && device == PTMX_MINOR);
    }
    call->channel = CHANNEL_SOCKET;
    return S_ISSOCK(file.status.st_mode);
}

/* A sendfile that has reached the end of its file must not wait for room in the socket. */
static bool has_sent_whole_file(const struct tracee *tracee, pid_t tid, const struct cut_call *call)
{
    struct proc_descriptor file;
    if (!proc_read_descriptor(tid, (int)call->arguments[1], &file) || !S_ISREG(file.status.st_mode))
        return false;
    if (call->arguments[2])
        tracee_read(tracee, call->arguments[2], &file.position, sizeof file.position);
    return file.position >= file.status.st_size;
}

/* Whether the call's arguments say that it would have returned here anyway. */
static bool was_to_return(const struct tracee *tracee, pid_t tid, const struct cut_call *call)
{
    if (call->flags & MSG_DONTWAIT || (call->is_input && call->flags & (MSG_OOB | MSG_ERRQUEUE)))
        return true;
    struct timespec left;
    switch (call->number) {
    case SYS_preadv2:
    case SYS_pwritev2:
        return call->arguments[5] & RWF_NOWAIT;
    case SYS_recvmmsg:
        return call->flags & MSG_WAITFORONE ||
               (call->arguments[4] && tracee_read(tracee, call->arguments[4], &left, sizeof left) &&
                !left.tv_sec && !left.tv_nsec);
    case SYS_sendfile:
        return has_sent_whole_file(tracee, tid, call);
    default:
        return false;
    }
}

/* Completes `call`, which has the registers. False if there is nothing left of it to do. */
static bool plan_remainder(const struct tracee *tracee, pid_t tid, struct cut_call *call)
{
    if (call->number == SYS_connect) {
        call->remainder = REMAINDER_CONNECT;
        return call->done == -EINTR;
    }
    if (call->number == SYS_io_uring_enter) {
        /* It reports what it submitted, and not that its wait for completions was interrupted. */
        call->remainder = REMAINDER_REPEAT;
        return call->done == (uint32_t)call->arguments[1] && (uint32_t)call->arguments[2] &&
               call->arguments[3] & IORING_ENTER_GETEVENTS;
    }
    const struct resumable_call *kind = resumable_calls;
    while (kind->number != call->number)
        if (++kind == resumable_calls + COUNT_OF(resumable_calls))
            return false;
    if (call->done <= 0 ||
        (kind->size != NO_ARGUMENT && (uint64_t)call->done >= call->arguments[kind->size]))
        return false;
    call->remainder = (uint8_t)kind->remainder;
    call->is_input = kind->is_input;
    if (kind->socket_flags != NO_ARGUMENT)
        call->flags = (int32_t)call->arguments[kind->socket_flags];
    if (call->number == SYS_recvmsg)
        call->control_size = survey_control_size(&tracee->survey, tid, call->arguments[1]);
    if (kind->descriptor == NO_ARGUMENT)
        return true;
    call->descriptor = (int32_t)call->arguments[kind->descriptor];
    return !was_to_return(tracee, tid, call) && find_channel(tid, call);
}

/*
 * A recvmmsg that is interrupted after its first message leaves the interruption on the socket, as
 * an error for the next call of any thread. Reading SO_ERROR clears that. getsockopt needs memory
 * in the process, so we borrow the next message's length and the padding after it. False if the
 * error was a real one.
 */
static bool clear_interruption(struct tracee *tracee, const struct cut_call *call)
{
    if (call->done >= (uint32_t)call->arguments[2])
        return true;
    uint64_t scratch = call->arguments[1] + (uint64_t)call->done * sizeof(struct mmsghdr) +
                       offsetof(struct mmsghdr, msg_len);
    int32_t saved[2], option[2] = {0, sizeof(int32_t)};
    if (!tracee_read(tracee, scratch, saved, sizeof saved) ||
        !tracee_write(tracee, scratch, option, sizeof option))
        return false;
    REMOTE_SYSTEM_CALL(tracee, getsockopt, call->arguments[0], SOL_SOCKET, SO_ERROR, scratch,
                       scratch + sizeof *option);
    tracee_read(tracee, scratch, option, sizeof option);
    tracee_write(tracee, scratch, saved, sizeof saved);
    return !option[0] || option[0] == EINTR || option[0] == KERNEL_RESTART_ERROR;
}

/* The unused end of the last page of a module's code, if it has `size` bytes; or 0. */
static uint64_t find_padding_in(const struct tracee *tracee, uint64_t module, size_t size)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    uint64_t bias = 0, padding = 0;
    bool is_first = true;
    if (!tracee_read(tracee, module, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (!tracee_read(tracee, module + header.e_phoff + i * sizeof segment, &segment,
                         sizeof segment))
            return 0;
        if (segment.p_type != PT_LOAD)
            continue;
        if (is_first)
            bias = module - (segment.p_vaddr & -page_size());
        is_first = false;
        if (padding && bias + segment.p_vaddr < whole_pages(padding))
            padding = 0; /* the next segment shares the page */
        uint64_t end = bias + segment.p_vaddr + segment.p_memsz;
        if (segment.p_flags & PF_X && whole_pages(end) - end >= size)
            padding = whole_pages(end) - size;
    }
    return padding;
}

static uint64_t find_padding(const struct tracee *tracee, size_t size)
{
    CLEANUP(proc_mappings_deinit) struct proc_mappings mappings = {0};
    proc_read_mappings(tracee->pid, &mappings);
    uint64_t module = 0, inode = 0;
    vector_each (mapping, &mappings.all) {
        if (!mapping->offset) {
            module = mapping->start;
            inode = mapping->file.inode;
        }
        uint64_t padding = mapping->is_code && inode && mapping->file.inode == inode
                               ? find_padding_in(tracee, module, size)
                               : 0;
        if (padding >= mapping->start && padding < mapping->end)
            return padding;
    }
    return 0;
}

/* For a process without the library: in a page of its own or, failing even that, in padding. */
static bool copy_finisher_in(struct tracee *tracee)
{
    struct finisher *finisher = &tracee->finisher;
    int64_t page = REMOTE_SYSTEM_CALL(tracee, mmap, 0, finisher->size, PROT_READ | PROT_EXEC,
                                      MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX);
    uint64_t start = page > 0 ? (uint64_t)page : find_padding(tracee, finisher->size);
    if (start && tracee_write(tracee, start, finisher->code, finisher->size))
        finisher->address = start + finisher->entry_offset;
    return finisher->address;
}

struct error *transfers_check_room(const struct tracee *tracee)
{
    struct rlimit limit;
    int64_t used_kib;
    bool is_full = prlimit(tracee->pid, RLIMIT_AS, NULL, &limit) == 0 &&
                   proc_read_status_number(tracee->pid, "VmSize", &used_kib) &&
                   ((uint64_t)used_kib << 10) + whole_pages(tracee->finisher.size) > limit.rlim_cur;
    return is_full && !tracee->finisher.address && !find_padding(tracee, tracee->finisher.size)
               ? error_new("it has used all the address space that `ulimit -v` allows it")
               : NULL;
}

/* How runtime.g begins, in every Go. */
struct goroutine_start {
    uint64_t low, high; /* its stack */
    uint64_t unused[4];
    uint64_t thread; /* a runtime.m, which begins with the g of the thread's own stack */
    uint64_t saved_sp;
};

static bool read_goroutine(const struct tracee *tracee, uint64_t address,
                           struct goroutine_start *goroutine)
{
    return tracee_read_some(tracee, address, goroutine, sizeof *goroutine) == sizeof *goroutine;
}

/*
 * The top of the stack for the finisher, or 0. A goroutine's stack has no guard page. When it has
 * too little room, the thread's own serves, which is idle while the thread runs a goroutine.
 */
static uint64_t choose_stack(const struct tracee *tracee, const thread_registers *registers)
{
    struct goroutine_start running, own;
    uint64_t sp = host_processor->ptrace->position(registers).sp, address;
    if (!read_goroutine(tracee, host_processor->ptrace->goroutine(registers), &running) ||
        sp - running.low >= FINISHER_STACK_SIZE || sp >= running.high ||
        __builtin_popcountll(running.high - running.low) != 1)
        return sp;
    return FINISHER_CHANGES_STACKS &&
                   tracee_read(tracee, running.thread, &address, sizeof address) &&
                   read_goroutine(tracee, address, &own) && own.thread == running.thread &&
                   own.low != running.low && own.saved_sp <= own.high &&
                   own.saved_sp >= own.low + FINISHER_STACK_SIZE
               ? own.saved_sp
               : 0;
}

static void start_finishing(const struct tracee *tracee, struct paused_thread *thread,
                            const struct cut_call *call)
{
    const struct ptrace_support *support = host_processor->ptrace;
    uint64_t stack = choose_stack(tracee, &thread->registers);
    if (!stack)
        return;
    CLEANUP(detour_deinit)
    struct detour detour = support->plan_finishing(thread->tid, &thread->registers,
                                                   tracee->finisher.address, stack, call);
    if (!tracee_write(tracee, detour.frame_address, detour.frame.items, detour.frame.count))
        return;
    thread->registers = detour.registers;
    support->set_registers(thread->tid, &thread->registers);
}

/* Whether the system call that the thread is returning from was made by a finisher. */
static bool is_finishing(const struct tracee *tracee, const struct cut_call *call)
{
    static const uint8_t marker[] = {FINISHER_MARKER};
    uint8_t code[sizeof marker];
    return tracee_read(tracee, call->pc, code, sizeof code) &&
           memcmp(code, marker, sizeof marker) == 0;
}

static void continue_finishing(struct paused_thread *thread)
{
    if (host_processor->ptrace->interrupt_finisher(&thread->registers))
        host_processor->ptrace->set_registers(thread->tid, &thread->registers);
}

void transfers_finish(struct tracee *tracee)
{
    vector_each (thread, &tracee->threads) {
        struct cut_call call;
        if (thread->is_examined ||
            !host_processor->ptrace->read_ended_call(&thread->registers, &call))
            continue;
        thread->is_examined = true;
        bool has_remainder = plan_remainder(tracee, thread->tid, &call);
        if (!has_remainder && call.done < 0)
            continue; /* the usual case: it has failed, or the kernel will restart it */
        if (has_remainder && call.number == SYS_recvmmsg && !clear_interruption(tracee, &call))
            continue;
        if (has_remainder)
            DEBUG_LOG(DEBUG_INJECT, "thread %d: system call %u was cut short, with result %" PRId64,
                      thread->tid, call.number, call.done);
        if (is_finishing(tracee, &call))
            continue_finishing(thread);
        else if (has_remainder && (tracee->finisher.address || copy_finisher_in(tracee)))
            start_finishing(tracee, thread, &call);
    }
}

static GElf_Shdr finisher_section(const struct injected_library *library)
{
    GElf_Shdr section = {0};
    elf_file_section(&library->module->file, FINISHER_SECTION, &section);
    return section;
}

void transfers_use_library(struct tracee *tracee, const struct injected_library *library)
{
    GElf_Shdr section = finisher_section(library);
    uint64_t entry = injected_library_address(library, FINISHER_SYMBOL);
    tracee->finisher = (struct finisher){
        .code = elf_file_at(&library->module->file, section.sh_addr).at,
        .size = section.sh_size,
        .entry_offset = entry - library->bias - section.sh_addr,
        .address = library->bias ? entry : tracee->finisher.address,
    };
}

void transfers_map_finisher(const struct tracee *tracee, const struct injected_library *library,
                            struct address_space *space)
{
    uint64_t start = tracee->finisher.address - tracee->finisher.entry_offset;
    if (tracee->finisher.address)
        address_space_insert(space,
                             (struct code_region){.start = start,
                                                  .end = start + tracee->finisher.size,
                                                  .bias = start - finisher_section(library).sh_addr,
                                                  .module = library->module});
}

bool is_in_finisher(const struct injected_library *library, uint64_t address)
{
    GElf_Shdr section = finisher_section(library);
    return address - library->bias - section.sh_addr < section.sh_size;
}
