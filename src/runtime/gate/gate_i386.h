/* For the 32-bit gate. The numbers are spelled out, as 32-bit headers are seldom installed. */
#pragma once

enum {
    SYS_close = 6,
    SYS_readlinkat = 305,
    SYS_socket = 359,
    SYS_connect = 362,
    SYS_sendto = 369,
};

/* The fifth argument is 0, so sendto has no address and ignores its length, the sixth. */
static inline long gate_system_call(long number, long a, long b, long c, long d)
{
    __asm__ volatile("int $0x80"
                     : "+a"(number)
                     : "b"(a), "c"(b), "d"(c), "S"(d), "D"(0)
                     : "memory");
    return number;
}
