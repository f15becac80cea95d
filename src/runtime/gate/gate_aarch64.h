/* See gate_calls.h. */
#pragma once

enum gate_call {
    CALL_CLOSE = 57,
    CALL_READLINKAT = 78,
    CALL_SOCKET = 198,
    CALL_CONNECT = 203,
    CALL_SENDTO = 206,
};

/* The fifth and sixth arguments are 0. Returns the result, or minus the error number. */
static inline long gate_system_call(enum gate_call call, long a, long b, long c, long d)
{
    register long number __asm__("x8") = (long)call;
    register long first __asm__("x0") = a;
    register long second __asm__("x1") = b;
    register long third __asm__("x2") = c;
    register long fourth __asm__("x3") = d;
    register long fifth __asm__("x4") = 0;
    register long sixth __asm__("x5") = 0;
    __asm__ volatile("svc #0"
                     : "+r"(first)
                     : "r"(number), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "memory");
    return first;
}
