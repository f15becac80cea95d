#include "runtime/injected/machine.h"

#include "runtime/calls/assembly.h"

_Static_assert(offsetof(struct go_frame, return_address) == 176, "the assembler cannot see it");

// clang-format off
/*
 * What a Go probe calls. It runs on the goroutine's stack, in the space that Go reserves for
 * nosplit functions, and counts the probe as skipped if less than 512 bytes are left below what it
 * saves. It preserves the flags too, which Go's assembly may rely on.
 */
__asm__(BEGIN_EXPORTED(GO_PROBE_SYMBOL)
        "stp x16, x17, [sp, #-48]!; .cfi_def_cfa_offset 48\n"
        "cbz x28, 1f\n"
        "ldr x16, [x28]; sub x16, sp, x16; sub x16, x16, #640; tbnz x16, #63, 2f\n"
        "mrs x16, nzcv; stp x18, x16, [sp, #16]\n"
        "stp x29, x30, [sp, #32]; .cfi_offset x30, -8\n"
        "stp x0, x1, [sp, #-128]!; .cfi_def_cfa_offset 176\n"
        "stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x7, [sp, #48]\n"
        "stp x8, x9, [sp, #64]; stp x10, x11, [sp, #80]; stp x12, x13, [sp, #96]\n"
        "stp x14, x15, [sp, #112]\n"
        "mov x0, sp; bl go_probe\n"
        "ldp x2, x3, [sp, #16]; ldp x4, x5, [sp, #32]; ldp x6, x7, [sp, #48]\n"
        "ldp x8, x9, [sp, #64]; ldp x10, x11, [sp, #80]; ldp x12, x13, [sp, #96]\n"
        "ldp x14, x15, [sp, #112]\n"
        "ldp x0, x1, [sp], #128; .cfi_def_cfa_offset 48\n"
        "ldr x30, [sp, #40]; .cfi_restore x30\n"
        "ldp x18, x16, [sp, #16]; msr nzcv, x16\n"
        "1: .cfi_remember_state\n"
        "ldp x16, x17, [sp], #48; .cfi_def_cfa_offset 0\n"
        "ret; .cfi_restore_state\n"
        "2: adrp x16, skipped_probes; ldr x16, [x16, :lo12:skipped_probes]; str x18, [sp, #16]\n"
        "3: ldxr x17, [x16]; add x17, x17, #1; stxr w18, x17, [x16]; cbnz w18, 3b\n"
        "ldr x18, [sp, #16]; b 1b\n"
        END(GO_PROBE_SYMBOL));

__asm__(BEGIN_EXPORTED(ENTRY_STUB_SYMBOL) "b entry_stub\n" END(ENTRY_STUB_SYMBOL));

/* Runs a function on a stack of our own. It returns to a getpid, which the recorder waits for. */
#define FOR_RECORDER(name, function) \
    __asm__(BEGIN_EXPORTED(name) \
            "adrp x1, recorder_stack + 4080; add x1, x1, :lo12:recorder_stack + 4080\n" \
            "mov x2, sp; stp x2, x30, [x1]; mov sp, x1\n" \
            "bl " function "; bl injected_end_errand\n" \
            "ldp x2, x30, [sp]; mov sp, x2; mov x1, x0; mov x8, #172; ret\n" \
            END(name))
DEFINE_ERRANDS(FOR_RECORDER);
// clang-format on
