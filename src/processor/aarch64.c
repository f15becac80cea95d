/* The table for aarch64. */
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/ucontext.h>

#include "processor/processor.h"
#include "processor/ptrace_support.h"
#include "symbols/encoding_aarch64.h"

enum {
    FIRST_PRESERVED = 19,
    GO_VDSO_REGISTER = 20,
    /* These are newer than some systems' headers. */
    HAS_BRANCH_TARGETS = 1 << 17,  /* HWCAP2_BTI */
    PROTECT_BRANCH_TARGETS = 0x10, /* PROT_BTI */
    PROPERTY_SEGMENT = 0x6474e553, /* PT_GNU_PROPERTY */
    PROPERTY_NOTE_HEADER = 16,
};

#define FEATURES_PROPERTY 0xc0000000U /* GNU_PROPERTY_AARCH64_FEATURE_1_AND, whose bit 0 is BTI */

static enum a64_flow flow_before(const struct elf_file *file, uint64_t address)
{
    return a64_flow_of(a64_at(file, address - INSTRUCTION_SIZE));
}

static uint64_t call_target(const struct elf_file *file, uint64_t address)
{
    uint64_t call = address - INSTRUCTION_SIZE;
    return flow_before(file, address) == A64_CALLS ? a64_target(a64_at(file, call), call) : 0;
}

static uint64_t call_slot(const struct elf_file *file, uint64_t address)
{
    return flow_before(file, address) == A64_CALLS_BY_REGISTER
               ? a64_slot_of_branch(file, address - INSTRUCTION_SIZE)
               : 0;
}

static bool follows_call(const struct elf_file *file, uint64_t address)
{
    enum a64_flow flow = flow_before(file, address);
    return flow == A64_CALLS || flow == A64_CALLS_BY_REGISTER;
}

/* No single instruction does that. */
static bool is_table_jump(const struct elf_file *file, uint64_t address)
{
    (void)file, (void)address;
    return false;
}

static bool starts_signal_return(const struct elf_file *file, uint64_t address)
{
    return a64_at(file, address) == INSTRUCTION_CHOOSE_SIGRETURN &&
           a64_at(file, address + INSTRUCTION_SIZE) == INSTRUCTION_SYSTEM_CALL;
}

/* The vDSO's has no table, and unwinders know it by its two instructions. */
static bool is_bare_signal_return(const struct elf_file *file, uint64_t address)
{
    return starts_signal_return(file, address + 1) || starts_signal_return(file, address) ||
           starts_signal_return(file, address - INSTRUCTION_SIZE);
}

static size_t place_in_signal_frame(unsigned number)
{
    return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

static uint64_t return_stub_slot(const struct elf_file *file, uint64_t stub)
{
    uint64_t page = stub + RETURN_STUB_RETURN;
    return a64_taken_address(a64_at(file, page), page) +
           a64_access_of(a64_at(file, page + INSTRUCTION_SIZE)).offset;
}

static bool marks_branch_targets(struct cursor properties)
{
    while (cursor_left(&properties)) {
        uint32_t type = cursor_u32(&properties);
        struct cursor value =
            cursor_take(&properties, (cursor_u32(&properties) + UINT64_C(7)) / 8 * 8);
        if (type == FEATURES_PROPERTY)
            return cursor_u32(&value) & 1;
    }
    return false;
}

static int code_protection(const struct elf_file *file)
{
    elf_each (entry, file->elf, ELF_SEGMENTS) {
        struct cursor note = elf_file_at(file, entry.segment.p_vaddr);
        if (entry.segment.p_type == PROPERTY_SEGMENT && getauxval(AT_HWCAP2) & HAS_BRANCH_TARGETS &&
            marks_branch_targets(
                cursor_from(cursor_take(&note, entry.segment.p_filesz), PROPERTY_NOTE_HEADER)))
            return PROTECT_BRANCH_TARGETS;
    }
    return 0;
}

const struct processor processor_table = {
    .elf_machine = EM_AARCH64,
    .elf_class = ELFCLASS64,
    .return_address_column = REGISTER_LINK,
    .preserved_registers = REGISTER_BIT(REGISTER_LINK) - REGISTER_BIT(FIRST_PRESERVED),
    .follows_call = follows_call,
    .call_target = call_target,
    .is_table_jump = is_table_jump,
    .is_bare_signal_return = is_bare_signal_return,
    .place_in_signal_frame = place_in_signal_frame,
    .perf_registers.mask = ALL_REGISTERS,
    .perf_registers.order = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                             17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32},
    .call_slot = call_slot,
    .go_vdso_register = GO_VDSO_REGISTER,
    .go_goroutine_register = REGISTER_GOROUTINE,
    .return_stub_slot = return_stub_slot,
    .code_protection = code_protection,
    .ptrace = &host_ptrace_support,
};
