/* Functions whose exact first bytes matter. Most are long f(long value, long (*callback)(long)). */

.macro FUNCTION name, alignment=4
    .p2align \alignment
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

    .data
seven:
    .quad 7
increment_pointer:
    .quad increment

    .text
FUNCTION increment
    mov $1, %eax
    add %rdi, %rax
    ret
END increment

/* Branches into the first five bytes. */

FUNCTION loop_head_inside
    xor %eax, %eax
1:  add %rdi, %rax
    dec %rdi
    jg 1b
    ret
END loop_head_inside

FUNCTION far_loop_head_inside
    xor %eax, %eax
1:  add %rdi, %rax
    .rept 60
    inc %rax
    .endr
    dec %rdi
    jg 1b
    ret
END far_loop_head_inside

FUNCTION loop_head_at_start
1:  sub $3, %rdi
    cmp $0, %rdi
    jg 1b
    mov %rdi, %rax
    ret
END loop_head_at_start

FUNCTION tight_loop_at_start
1:  shr %edi
    jc 1b
    mov %rdi, %rax
    ret
END tight_loop_at_start

FUNCTION jumped_into
    xor %eax, %eax
.Lpast_the_clearing:
    add %rdi, %rax
    add %rdi, %rax
    ret
END jumped_into

FUNCTION jumps_into_another
    mov $1000, %eax
    jmp .Lpast_the_clearing
END jumps_into_another

FUNCTION rejoined_from_cold
    xor %eax, %eax
.Lrejoin:
    add %rdi, %rax
    dec %rdi
    jg rejoined_from_cold.cold
    ret
END rejoined_from_cold

    .section .text.unlikely, "ax", @progbits
    .type rejoined_from_cold.cold, @function
rejoined_from_cold.cold:
    .cfi_startproc
    add $100, %rax
    jmp .Lrejoin
END rejoined_from_cold.cold
    .text

/* A switch in a loop, one of whose cases is the loop's head. */
FUNCTION switch_case_inside
    xor %eax, %eax
.Lagain:
    add %rdi, %rax
    xor %ecx, %ecx
    dec %rdi
    setg %cl
    lea .Lcases(%rip), %rdx
    movslq (%rdx,%rcx,4), %rcx
    add %rdx, %rcx
    jmp *%rcx
.Ldone:
    ret
END switch_case_inside

    .section .rodata
    .p2align 2
.Lcases:
    .long .Ldone - .Lcases, .Lagain - .Lcases
    .text

/* Shorter than a jump, with padding after them and without. */

FUNCTION one_byte
    ret
END one_byte

FUNCTION three_bytes
    mov %edi, %eax
    ret
END three_bytes

FUNCTION short_jump
    jmp .Lfour_bytes
END short_jump

FUNCTION four_bytes
.Lfour_bytes:
    lea 4(%rdi), %eax
    ret
END four_bytes

FUNCTION packed_first
    mov %edi, %eax
    ret
END packed_first

FUNCTION packed_second, 0
    lea 2(%rdi), %eax
    ret
END packed_second

FUNCTION packed_last, 0
    mov $3, %eax
    add %rdi, %rax
    ret
END packed_last

/* First instructions that depend on where they are. */

FUNCTION relative_load
    mov seven(%rip), %rax
    add %rdi, %rax
    ret
END relative_load

FUNCTION relative_address
    lea seven(%rip), %rax
    mov (%rax), %rax
    imul %rdi, %rax
    ret
END relative_address

/* Here the displacement is not the instruction's last field. */
FUNCTION relative_compare
    cmpq $7, seven(%rip)
    sete %al
    movzbl %al, %eax
    ret
END relative_compare

FUNCTION relative_vector
    movq seven(%rip), %xmm0
    movq %xmm0, %rax
    ret
END relative_vector

FUNCTION relative_jump
    jmp *increment_pointer(%rip)
END relative_jump

FUNCTION relative_call
    call *increment_pointer(%rip)
    add %rax, %rax
    ret
END relative_call

FUNCTION call_first
    call increment
    add %rax, %rax
    ret
END call_first

/* The callback returns to the fourth byte. */
FUNCTION callback_inside
    push %rax
    .cfi_adjust_cfa_offset 8
    call *%rsi
    pop %rcx
    .cfi_adjust_cfa_offset -8
    add %rax, %rax
    ret
END callback_inside

/* The callback returns to the seventh byte. */
FUNCTION callback_across
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call *%rsi
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    ret
END callback_across

FUNCTION push_then_call
    push %rax
    .cfi_adjust_cfa_offset 8
    call relative_callback
    pop %rcx
    .cfi_adjust_cfa_offset -8
    ret
END push_then_call

FUNCTION relative_callback
    mov seven(%rip), %rax
    jmp *%rsi
END relative_callback

FUNCTION short_branch
    test %edi, %edi
    je 1f
    lea 5(%rdi), %rax
    ret
1:  mov $-1, %rax
    ret
END short_branch

FUNCTION jump_first
    jmp 1f
    ud2
    ud2
1:  lea 6(%rdi), %rax
    ret
END jump_first

/* jrcxz has no long form. */
FUNCTION counter_branch
    mov %edi, %ecx
    jrcxz 1f
    lea 7(%rdi), %rax
    ret
1:  mov $-2, %rax
    ret
END counter_branch

FUNCTION conditional_tail_call
    test %edi, %edi
    jne increment
    mov $-3, %rax
    ret
END conditional_tail_call

FUNCTION marked
    endbr64
    lea 8(%rdi), %rax
    ret
END marked

FUNCTION marked_and_empty
    endbr64
    ret
END marked_and_empty

FUNCTION marked_relative
    endbr64
    mov seven(%rip), %rax
    ret
END marked_relative

FUNCTION marked_loop
    endbr64
1:  sub $3, %rdi
    jg 1b
    mov %rdi, %rax
    ret
END marked_loop

/* Tail calls, whatever the compiler's options. */

FUNCTION ping
    dec %rdi
    jle 1f
    jmp pong
1:  mov $1, %eax
    ret
END ping

FUNCTION pong
    dec %rdi
    jle 1f
    jmp ping
1:  mov $2, %eax
    ret
END pong

FUNCTION tail_dlopen
    jmp dlopen@PLT
END tail_dlopen

/* Each of these is void f(void *values, void (*callee)(void)): it fills the scratch registers from
 * the values, calls, and stores the registers back. */

FUNCTION keep_scratch_registers
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbx, -16
    mov %rdi, %rbx
    push %rsi
    push %rsi
    .cfi_adjust_cfa_offset 16
    .set .Lplace, 0
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov .Lplace(%rbx), %\register
    .set .Lplace, .Lplace + 8
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movdqu 72 + 16 * \number(%rbx), %xmm\number
    .endr
    call *(%rsp)
    .set .Lplace, 0
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov %\register, .Lplace(%rbx)
    .set .Lplace, .Lplace + 8
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movdqu %xmm\number, 72 + 16 * \number(%rbx)
    .endr
    add $16, %rsp
    .cfi_adjust_cfa_offset -16
    pop %rbx
    .cfi_adjust_cfa_offset -8
    ret
END keep_scratch_registers

FUNCTION keep_wide_registers
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbx, -16
    mov %rdi, %rbx
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovdqu 32 * \number(%rbx), %ymm\number
    .endr
    call *%rsi
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovdqu %ymm\number, 32 * \number(%rbx)
    .endr
    vzeroupper
    pop %rbx
    .cfi_adjust_cfa_offset -8
    ret
END keep_wide_registers

FUNCTION touch_nothing
    mov %rax, %rax
    mov %rcx, %rcx
    ret
END touch_nothing

    .p2align 4
    .section .note.GNU-stack, "", @progbits
