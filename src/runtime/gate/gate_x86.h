/* See gate_calls.h. */
#pragma once

#if defined(__x86_64__)

enum gate_call {
    CALL_CLOSE = 3,
    CALL_SOCKET = 41,
    CALL_CONNECT = 42,
    CALL_SENDTO = 44,
    CALL_READLINKAT = 267,
};

/* The fifth and sixth arguments are 0. Returns the result, or minus the error number. */
static inline long gate_system_call(enum gate_call call, long a, long b, long c, long d)
{
    long result = (long)call;
    register long fourth __asm__("r10") = d;
    register long fifth __asm__("r8") = 0;
    register long sixth __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return result;
}

#else

enum gate_call {
    CALL_CLOSE = 6,
    CALL_READLINKAT = 305,
    CALL_SOCKET = 359,
    CALL_CONNECT = 362,
    CALL_SENDTO = 369,
};

/* The fifth argument is 0, so sendto has no address and ignores its length, the sixth. */
static inline long gate_system_call(enum gate_call call, long a, long b, long c, long d)
{
    long result = (long)call;
    __asm__ volatile("int $0x80"
                     : "+a"(result)
                     : "b"(a), "c"(b), "d"(c), "S"(d), "D"(0)
                     : "memory");
    return result;
}

#endif
