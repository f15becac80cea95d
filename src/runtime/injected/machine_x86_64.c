#include "runtime/injected/machine.h"

#include "runtime/calls/assembly_x86_64.h"

// clang-format off
/*
 * What a Go probe calls. It runs on the goroutine's stack, in the space that Go reserves for
 * nosplit functions, and counts the probe as skipped if less than 512 bytes are left. It preserves
 * the flags too, which Go's assembly may rely on.
 */
__asm__(BEGIN_EXPORTED(GO_PROBE_SYMBOL)
        PUSH(rax)
        "lahf; seto %al\n"
        PUSH(rax)
        "movq go_layout(%rip), %rax; movq %fs:(%rax), %rax; testq %rax, %rax; jz 1f\n"
        "movq (%rax), %rax; addq $512, %rax; cmpq %rax, %rsp; jb 2f\n"
        PUSH(rbp) PUSH(rdx) PUSH(r11) PUSH(r10) PUSH(r9) PUSH(r8) PUSH(rsi) PUSH(rdi) PUSH(rcx) PUSH(rbx)
        "movq %rsp, %rdi; call go_probe\n"
        POP(rbx) POP(rcx) POP(rdi) POP(rsi) POP(r8) POP(r9) POP(r10) POP(r11) POP(rdx) POP(rbp)
        "1: .cfi_remember_state\n"
        POP(rax)
        "addb $127, %al; sahf\n"
        POP(rax)
        "ret; .cfi_restore_state\n"
        "2: movq skipped_probes(%rip), %rax; lock incq (%rax); jmp 1b\n"
        END(GO_PROBE_SYMBOL));

__asm__(BEGIN_EXPORTED(ENTRY_STUB_SYMBOL) "jmp entry_stub\n" END(ENTRY_STUB_SYMBOL));

/* Runs a function on a stack of our own. It returns to a getpid, which the recorder waits for. */
#define FOR_RECORDER(name, function) \
    __asm__(BEGIN_EXPORTED(name) \
            "movq %rsp, %rax; leaq recorder_stack + 4088(%rip), %rsp; pushq %rax\n" \
            "call " function "; movq %rax, %rdi; call injected_end_errand\n" \
            "popq %rsp; movq %rax, %rsi; movl $39, %eax; ret\n" \
            END(name))
DEFINE_ERRANDS(FOR_RECORDER);
// clang-format on
