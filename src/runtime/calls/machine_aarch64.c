#include "runtime/calls/machine.h"

#include "runtime/calls/assembly.h"

_Static_assert(RETURN_STUBS == 114688 && SAVED_STATE_SIZE == 4096 &&
                   sizeof(struct stack_mirror) == 24 && sizeof(struct stub_frame) == 160,
               "the assembler cannot see these");

// clang-format off
/*
 * Makes a struct stub_frame. With -fipa-ra a caller relies on the registers that its callee spares,
 * but never on x16, x17 or the flags, which the linker's own stubs may change.
 */
#define SAVE_FRAME \
    "stp x0, x1, [sp, #-160]!; .cfi_def_cfa_offset 160\n" \
    "stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x7, [sp, #48]\n" \
    "stp x8, x9, [sp, #64]; stp x10, x11, [sp, #80]; stp x12, x13, [sp, #96]\n" \
    "stp x14, x15, [sp, #112]; stp x18, x0, [sp, #128]\n" \
    "stp x17, x30, [sp, #144]; .cfi_offset x30, -8\n"
#define RESTORE_FRAME \
    "ldp x17, x30, [sp, #144]; .cfi_restore x30\n" \
    "ldp x2, x3, [sp, #16]; ldp x4, x5, [sp, #32]; ldp x6, x7, [sp, #48]\n" \
    "ldp x8, x9, [sp, #64]; ldp x10, x11, [sp, #80]; ldp x12, x13, [sp, #96]\n" \
    "ldp x14, x15, [sp, #112]; ldr x18, [sp, #128]\n" \
    "ldp x0, x1, [sp], #160; .cfi_def_cfa_offset 0\n"
#define CALL_EITHER(usual, general) \
    "add x0, sp, #152; bl " usual "; cbnz x0, 1f\n" \
    "mov x0, sp; bl " general "\n" \
    "1:"

/*
 * A thunk jumps here with the address of its displaced code in x17. For a call that is shown, this
 * jumps to a return stub, which calls the displaced code.
 */
__asm__(BEGIN("entry_stub")
        SAVE_FRAME
        CALL_EITHER("calls_enter_usual", "calls_enter")
        "mov x16, x0\n"
        RESTORE_FRAME
        "cbz x16, 2f\n"
        "add x30, x16, #4; br x16\n"
        "2: br x17\n"
        END("entry_stub"));

/*
 * The return stubs: see shadow.h. To an unwinder, a stub is a frame of size zero. libgcc tells
 * frames apart by their CFA, so the stub's is offset by 4, to differ from its neighbours'. All
 * through a stub x30 points into it, which is how one table serves them all.
 */
__asm__(BEGIN("return_stubs")
        FUNCTION(RETURN_STUBS_SYMBOL)
        ".cfi_personality 0x1b, calls_unwind\n"
        ".cfi_def_cfa sp, 4\n"
        /* The caller's sp = CFA - 4. */
        ".cfi_escape 0x16, 31, 2, 0x34, 0x1c\n"
        /* The return address is in return_addresses, found by decoding the stub's adrp and ldr. */
        ".cfi_escape 0x10, 30, 50\n"
        /* stub = x30 without its signature, rounded down */
        ".cfi_escape 0x8e, 0, 0x0e, 0xf0, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0, 0x1a\n"
        /* adrp = stub[1]; pages = (adrp >> 29 & 3) | (adrp >> 3 & 0x1ffffc) */
        ".cfi_escape 0x12, 0x23, 4, 0x94, 4, 0x12, 0x4d, 0x25, 0x33, 0x1a\n"
        ".cfi_escape 0x16, 0x33, 0x25, 0x0c, 0xfc, 0xff, 0x1f, 0, 0x1a, 0x21\n"
        /* page = (stub >> 12) + pages << 12 */
        ".cfi_escape 0x14, 0x3c, 0x25, 0x22, 0x3c, 0x24\n"
        /* page + (stub[2] >> 7 & 0x7ff8) */
        ".cfi_escape 0x16, 0x23, 8, 0x94, 4, 0x37, 0x25, 0x0a, 0xf8, 0x7f, 0x1a, 0x22\n"
        ".set stub_number, 0\n"
        ".rept 114688\n"
        "blr x17\n"
        "adrp x17, return_addresses + 8 * stub_number\n"
        "ldr x17, [x17, :lo12:return_addresses + 8 * stub_number]\n"
        "b .Lexit_stub\n"
        ".set stub_number, stub_number + 1\n"
        ".endr\n"
        END("return_stubs"));

__asm__(BEGIN("exit_stub")
        ".Lexit_stub: .cfi_register x30, x17\n"
        "mov x30, x17; .cfi_restore x30\n"
        SAVE_FRAME
        CALL_EITHER("calls_return_usual", "calls_return")
        RESTORE_FRAME
        "ret\n"
        END("exit_stub"));

#define FOR_EACH_VECTOR(operation) \
    operation " q0, q1, [sp, #0];" operation " q2, q3, [sp, #32]\n" \
    operation " q4, q5, [sp, #64];" operation " q6, q7, [sp, #96]\n" \
    operation " q8, q9, [sp, #128];" operation " q10, q11, [sp, #160]\n" \
    operation " q12, q13, [sp, #192];" operation " q14, q15, [sp, #224]\n" \
    operation " q16, q17, [sp, #256];" operation " q18, q19, [sp, #288]\n" \
    operation " q20, q21, [sp, #320];" operation " q22, q23, [sp, #352]\n" \
    operation " q24, q25, [sp, #384];" operation " q26, q27, [sp, #416]\n" \
    operation " q28, q29, [sp, #448];" operation " q30, q31, [sp, #480]\n"

/* A system call loses the rest of SVE's registers, so the planner keeps hooks away from those. */
__asm__(".arch_extension fp\n"
        BEGIN("machine_run_on_stack")
        "stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
        "mov x29, sp; .cfi_def_cfa_register x29\n"
        "add x3, x2, #4096; ldr x4, [x3, #16]; cbz x4, 1f\n"
        "ldp x4, x5, [sp]; stp x4, x5, [x3, #24]\n"
        "1: mov sp, x2\n"
        FOR_EACH_VECTOR("stp")
        "mrs x2, fpsr; str x2, [sp, #512]\n"
        "mov x2, x0; mov x0, x1; blr x2\n"
        "ldr x2, [sp, #512]; msr fpsr, x2\n"
        FOR_EACH_VECTOR("ldp")
        "mov sp, x29; .cfi_def_cfa_register sp\n"
        "ldp x29, x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"
        "ret\n"
        END("machine_run_on_stack"));
// clang-format on

enum {
    /* In words. */
    JUMP_BUFFER_SP = 13,
    UNWIND_CONTEXT_CFA = 98,
    AUXILIARY_WORDS = 96,
};

static uint64_t pointer_guard;

/* glibc takes it from the random bytes that the kernel gives a process, and does not export it. */
static void find_pointer_guard(void)
{
    uint64_t entries[AUXILIARY_WORDS] = {0};
    machine_read_file("/proc/self/auxv", (char *)entries, sizeof entries);
    for (size_t i = 0; i < AUXILIARY_WORDS; i += 2)
        if (entries[i] == AT_RANDOM)
            machine_read_safely(&pointer_guard, entries[i + 1] + sizeof pointer_guard,
                                sizeof pointer_guard);
}

/*
 * The return stubs' table strips a signature with a mask of 48 bits. Where the kernel's addresses
 * have fewer, as 47 with pages of 16 KiB, the signature has more, and the mask is changed in place.
 */
static bool fit_signature_mask(void)
{
    extern uint8_t unwind_tables[] __asm__("__GNU_EH_FRAME_HDR")
        __attribute__((visibility("hidden")));
    typedef volatile uint64_t __attribute__((aligned(1), may_alias)) any_word;
    const uint64_t up_to_mask = 0xfffffff00e008e; /* its first 3 bytes, and the mask's first 4 */
    uint64_t mask = without_signature(LARGEST_USER_ADDRESS);
    if (mask == LARGEST_USER_ADDRESS)
        return true;
    uint8_t *at = unwind_tables;
    while (*(any_word *)at << 8 >> 8 != up_to_mask)
        at++;
    /* There may be no libc to ask for the size of a page. The kernel refuses one too small. */
    for (uintptr_t page_size = SMALLEST_PAGE; page_size <= SESSION_PAGE; page_size *= 4) {
        uintptr_t page = (uintptr_t)at & -page_size;
        size_t size = (uintptr_t)at + 3 + sizeof mask - page;
        if (SYSTEM_CALL(mprotect, page, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
            continue;
        *(any_word *)(at + 3) = mask & -(uint64_t)RETURN_STUB_SIZE;
        SYSTEM_CALL(mprotect, page, size, PROT_READ | PROT_EXEC);
        return true;
    }
    return false;
}

bool machine_prepare_hooks(void)
{
    find_pointer_guard();
    return !machine_checks_returns() && fit_signature_mask();
}

void machine_read_floats(const void *saved, uint64_t *floats, int count, int words_each)
{
    for (ptrdiff_t i = 0; i < count; i++)
        for (ptrdiff_t word = 0; word < words_each; word++)
            floats[i * words_each + word] = ((const uint64_t *)saved)[2 * i + word];
}

void machine_read_result(const void *saved, struct captured_result *result)
{
    const uint64_t *words = saved;
    result->real = result->long_real[0] = words[0];
    result->long_real[1] = words[1];
}

/* glibc mangles the saved stack pointer; musl does not. If it stays mangled, no call is ended. */
uint64_t machine_longjmp_target(const void *buffer)
{
    uint64_t value = ((const uint64_t *)buffer)[JUMP_BUFFER_SP];
    value ^= value > LARGEST_USER_ADDRESS ? pointer_guard : 0;
    return value > LARGEST_USER_ADDRESS ? 0 : value;
}

uint64_t machine_context_target(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

uint64_t machine_unwinder_position(const void *context)
{
    return ((const uint64_t *)context)[UNWIND_CONTEXT_CFA];
}
