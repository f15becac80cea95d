/*
 * What the recorder has to know about a processor, as one table for each. The unwinder, the perf
 * events and the injector read it through `host_processor`.
 *
 * Three kinds of processor detail are in files named for the processor instead: register numbers,
 * which size the arrays that programs share with the recorder; code that runs inside programs,
 * which cannot link this table; and code that decodes or writes whole functions.
 *
 * docs/architecture.md has the checklist for porting, whose stages are named here.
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
    int return_address_column;        /* the column of the CFI that gives the caller's pc */
    register_set preserved_registers; /* the callee-saved ones */
    /* Whether a call instruction could end just before the address. */
    bool (*follows_call)(const struct elf_file *file, uint64_t address);
    /* The target of the direct call that ends just before the address, or 0. */
    uint64_t (*call_target)(const struct elf_file *file, uint64_t address);
    /* Whether the instruction jumps through a GOT slot, as a PLT entry does. */
    bool (*is_table_jump)(const struct elf_file *file, uint64_t address);
    /* Whether it is in, or just before, a signal's trampoline that has no table to unwind it by. */
    bool (*is_bare_signal_return)(const struct elf_file *file, uint64_t address);
    /* Where the kernel saves the register, from the stack pointer of a signal's trampoline. */
    size_t (*place_in_signal_frame)(unsigned number);
    struct {
        uint64_t mask;                 /* for perf_event_attr.sample_regs_user */
        uint8_t order[REGISTER_COUNT]; /* the registers, in the order in which a sample has them */
    } perf_registers;

    /* Stage 4. The GOT slot through which the call that ends at the address goes, or 0. */
    uint64_t (*call_slot)(const struct elf_file *file, uint64_t address);
    /* Where Go keeps the goroutine's stack pointer while it calls the vDSO. */
    uint8_t go_vdso_register;
    /* Where compiled Go code has the address of its goroutine. */
    uint8_t go_goroutine_register;

    /* Stage 5. The address of the word from which a return stub takes its return address. */
    uint64_t (*return_stub_slot)(const struct elf_file *file, uint64_t stub);
    /* The flags beyond reading and running with which the loader maps the file's code. */
    int (*code_protection)(const struct elf_file *file);

    /* Stage 6. */
    const struct ptrace_support *ptrace;
};

extern const struct processor processor_table;
static const struct processor *const host_processor = &processor_table;

static inline bool processor_runs(const struct processor *processor, const struct elf_file *file)
{
    return file->header.e_machine == processor->elf_machine &&
           file->header.e_ident[EI_CLASS] == processor->elf_class;
}
