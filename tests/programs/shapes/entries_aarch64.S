/*
 * Functions whose first instruction matters. Most are long f(long value, long (*callback)(long)).
 * They have the names and the calls of those in entries_x86_64.S.
 */

.macro FUNCTION name, alignment=4
    .p2align \alignment
    .globl \name
    .type \name, %function
\name:
    .cfi_startproc
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro MAKE_FRAME
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
.endm

.macro DROP_FRAME
    ldp x29, x30, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
.endm

    .data
    .p2align 3
seven:
    .quad 7
increment_pointer:
    .quad increment

    .text
FUNCTION increment
    add x0, x0, #1
    ret
END increment

/* Branches to the first instruction, and to the second. */

.macro LOOP name, padding
FUNCTION \name
    mov x2, #0
1:  add x2, x2, x0
    .rept \padding
    add x2, x2, #1
    .endr
    subs x0, x0, #1
    b.gt 1b
    mov x0, x2
    ret
END \name
.endm
LOOP loop_head_inside, 0
LOOP far_loop_head_inside, 60

FUNCTION loop_head_at_start
1:  subs x0, x0, #3
    b.gt 1b
    ret
END loop_head_at_start

FUNCTION tight_loop_at_start
1:  lsr x0, x0, #1
    tbnz x0, #0, 1b
    ret
END tight_loop_at_start

FUNCTION jumped_into
    mov x2, #0
.Lpast_the_clearing:
    add x0, x2, x0, lsl #1
    ret
END jumped_into

FUNCTION jumps_into_another
    mov x2, #1000
    b .Lpast_the_clearing
END jumps_into_another

FUNCTION rejoined_from_cold
    mov x2, #0
.Lrejoin:
    add x2, x2, x0
    subs x0, x0, #1
    b.gt rejoined_from_cold.cold
    mov x0, x2
    ret
END rejoined_from_cold

    .type rejoined_from_cold.cold, %function
rejoined_from_cold.cold:
    .cfi_startproc
    add x2, x2, #100
    b .Lrejoin
END rejoined_from_cold.cold

FUNCTION switch_case_inside
    adr x3, .Ldone
.Lagain:
    adr x4, .Lagain
    subs x0, x0, #1
    csel x4, x4, x3, gt
    br x4
.Ldone:
    ret
END switch_case_inside

/* The shortest there are. */

FUNCTION one_byte
    ret
END one_byte

FUNCTION three_bytes
    mov w0, w0
    ret
END three_bytes

FUNCTION short_jump
    b .Lfour_bytes
END short_jump

FUNCTION four_bytes
.Lfour_bytes:
    add x0, x0, #4
    ret
END four_bytes

FUNCTION packed_first
    ret
END packed_first

FUNCTION packed_second, 2
    ret
END packed_second

FUNCTION packed_last, 2
    add x0, x0, #3
    ret
END packed_last

/* First instructions that depend on where they are. */

FUNCTION relative_load
    ldr x2, .Llarge
    add x0, x0, x2
    ret
END relative_load

FUNCTION relative_address
    adrp x2, seven
    ldr x2, [x2, :lo12:seven]
    mul x0, x0, x2
    ret
END relative_address

FUNCTION relative_compare
    ldr w0, .Llarge
    ret
END relative_compare

FUNCTION relative_vector
    ldr d0, .Llarge
    fmov x0, d0
    ret
END relative_vector

    .p2align 3
.Llarge:
    .quad 0x700000009

FUNCTION relative_jump
    adrp x16, increment_pointer
    ldr x16, [x16, :lo12:increment_pointer]
    br x16
END relative_jump

FUNCTION relative_call
    adrp x2, increment_pointer
    MAKE_FRAME
    ldr x2, [x2, :lo12:increment_pointer]
    blr x2
    DROP_FRAME
    ret
END relative_call

.macro CALLER name, instruction:vararg
FUNCTION \name
    MAKE_FRAME
    \instruction
    add x0, x0, x0
    DROP_FRAME
    ret
END \name
.endm
CALLER call_first, bl increment
CALLER callback_inside, blr x1
CALLER push_then_call, bl relative_callback

/* It signs its return address, with the second key. */
FUNCTION callback_across
    .cfi_b_key_frame
    hint #27 /* pacibsp */
    .cfi_negate_ra_state
    MAKE_FRAME
    blr x1
    DROP_FRAME
    hint #31 /* autibsp */
    .cfi_negate_ra_state
    ret
END callback_across

FUNCTION relative_callback
    br x1
END relative_callback

FUNCTION short_branch
    cbz x0, 1f
    add x0, x0, #5
    ret
1:  mov x0, #-1
    ret
END short_branch

FUNCTION jump_first
    b 1f
    udf #0
1:  add x0, x0, #6
    ret
END jump_first

FUNCTION counter_branch
    tbz x0, #0, 1f
    add x0, x0, #7
    ret
1:  mov x0, #-2
    ret
END counter_branch

FUNCTION conditional_tail_call
    cbnz x0, increment
    mov x0, #-3
    ret
END conditional_tail_call

FUNCTION marked
    hint #34 /* bti c */
    add x0, x0, #8
    ret
END marked

FUNCTION marked_and_empty
    hint #34
    ret
END marked_and_empty

FUNCTION marked_relative
    hint #34
    ldr x0, .Llarge
    ret
END marked_relative

FUNCTION marked_loop
    hint #25 /* paciasp */
1:  subs x0, x0, #3
    b.gt 1b
    hint #29 /* autiasp */
    ret
END marked_loop

/* Tail calls, whatever the compiler's options. */

.macro RELAY name, next, result
FUNCTION \name
    subs x0, x0, #1
    b.le 1f
    b \next
1:  mov x0, #\result
    ret
END \name
.endm
RELAY ping, pong, 1
RELAY pong, ping, 2

FUNCTION tail_dlopen
    b dlopen
END tail_dlopen

/*
 * Each of these is void f(void *values, void (*callee)(void)): it fills the scratch registers from
 * the values, calls, and stores the registers back.
 */

.macro MOVE_SCRATCH operation
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 18
    \operation x\number, [x19, #8 * \number]
    .endr
.endm

.macro MOVE_VECTORS operation
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \operation q\number, [x19, #16 * \number]
    .endr
.endm

.macro KEEP move
    MAKE_FRAME
    str x19, [sp, #16]
    .cfi_offset x19, -16
    mov x19, x0
    mov x17, x1
    \move ldr
    blr x17
    \move str
    ldr x19, [sp, #16]
    DROP_FRAME
    ret
.endm

FUNCTION keep_scratch_registers
    KEEP MOVE_SCRATCH
END keep_scratch_registers

FUNCTION keep_wide_registers
    KEEP MOVE_VECTORS
END keep_wide_registers

FUNCTION touch_nothing
    ret
END touch_nothing

    .section .note.GNU-stack, "", %progbits
