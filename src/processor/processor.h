/*
 * What the recorder has to know about a processor, as one table for each. The unwinder, the perf
 * events and the injector read it through `host_processor`.
 *
 * Three kinds of processor detail are in files named for the processor instead: register numbers,
 * which size the arrays that programs share with the recorder; code that runs inside programs,
 * which cannot link this table; and code that decodes or writes whole functions.
 *
 * Porting, in stages. Each stage gives something that can be tested, and needs only those before
 * it. There is no fallback for a member that is left NULL, so have the command refuse the options
 * of the stages that are still to do.
 *
 *  1. Reports on recordings and profiles.
 *     - Accept the processor for the command in CMakeLists.txt, and build its files in place of
 *       the *x86_64* ones.
 *     - Add wire/registers_NAME.h and wire/ticks_NAME.h, and a table in processor/NAME.c with the
 *       members of stage 1. Choose it at the end of this file.
 *     - Add symbols/disassemble_NAME.c for -disasm, and symbols/import_stubs_NAME.c to name PLT
 *       entries.
 *  2. CPU samples from perf events, unwound by call-frame information.
 *     - Fill in the members of stage 2. Test with test_unwinder and test_record_shapes.py.
 *  3. The timer sampler, heap profiles and spans.
 *     - Add the processor's files in runtime/core, runtime/gate, runtime/preload and runtime/heap,
 *       and fill in the member of stage 3. SESSION_PAGE has to be a multiple of the kernel's page.
 *       Test with test_heap.py and test_events.py.
 *  4. Code without unwind tables, and Go's stacks.
 *     - Add unwind/symbolic_NAME.c, and fill in the members of stage 4.
 *     - unwind/infer.c and unwind/go_step.c assume that a call pushes its return address. A
 *       processor with a link register needs changes there.
 *     - Test with test_infer, test_inferred_stacks.py and test_go_stacks.py.
 *  5. Following calls in programs that dwell starts.
 *     - Implement patch/machine.h and runtime/calls/machine.h, add wire/calls_NAME.h, and fill in
 *       the member of stage 5. Test with test_calls.py.
 *  6. Following calls in static programs, in Go and in running processes.
 *     - Fill in a struct ptrace_support. Add the processor's files in runtime/injected and
 *       patch/go, and its FINISHER_MARKER in wire/cut_call.h.
 *     - Test with test_static_calls.py, test_attach_pauses.py and test_go_calls.py.
 */
#pragma once

#include "symbols/elf_file.h"
#include "wire/registers.h"

struct ptrace_support;

/* Registers go by their DWARF numbers. Addresses of code are the file's own, without its bias. */
struct processor {
    /* Stage 1: the binaries that it runs. */
    uint16_t elf_machine;
    uint8_t elf_class;

    /* Stage 2: unwinding by call-frame information. */
    int return_address_column;    /* the column of the CFI that gives the caller's pc */
    uint32_t preserved_registers; /* a bit for each callee-saved register */
    /* Whether a call instruction could end just before the address. */
    bool (*follows_call)(const struct elf_file *file, uint64_t address);
    /* The target of the direct call that ends just before the address, or 0. */
    uint64_t (*call_target)(const struct elf_file *file, uint64_t address);
    /* Whether the instruction jumps through a GOT slot, as a PLT entry does. */
    bool (*is_table_jump)(const struct elf_file *file, uint64_t address);
    struct {
        uint64_t mask;                 /* for perf_event_attr.sample_regs_user */
        uint8_t order[REGISTER_COUNT]; /* the registers, in the order in which a sample has them */
    } perf_registers;

    /* Stage 3. Whether a signal caught the thread as it returned from a system call. */
    bool (*left_system_call)(const uint64_t registers[REGISTER_COUNT]);

    /* Stage 4. The GOT slot through which the call that ends at the address goes, or 0. */
    uint64_t (*call_slot)(const struct elf_file *file, uint64_t address);
    /* Where the kernel saves these registers, from the stack pointer of a signal's trampoline. */
    struct {
        size_t pc, sp, fp;
    } signal_frame;
    /* Where Go keeps the goroutine's stack pointer while it calls the vDSO. */
    uint8_t go_vdso_register;
    /* Where compiled Go code has the address of its goroutine. */
    uint8_t go_goroutine_register;

    /* Stage 5. The address of the word from which a return stub takes its return address. */
    uint64_t (*return_stub_slot)(const struct elf_file *file, uint64_t stub);

    /* Stage 6. */
    const struct ptrace_support *ptrace;
};

#if defined(__x86_64__)
extern const struct processor processor_x86_64;
static const struct processor *const host_processor = &processor_x86_64;
#endif

static inline bool processor_runs(const struct processor *processor, const struct elf_file *file)
{
    return file->header.e_machine == processor->elf_machine &&
           file->header.e_ident[EI_CLASS] == processor->elf_class;
}
