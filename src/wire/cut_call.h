/*
 * A system call that a pause has cut short. The recorder writes this on the thread's stack, below
 * the red zone, and sends the thread to the finisher, which does the rest of the call.
 * capture/inject/transfers.c explains the mechanism.
 */
#pragma once

#include "wire/calls.h"

/* The finisher's code refers to nothing outside this section, so it runs wherever it is copied. */
#define FINISHER_SECTION "dwell_finisher"
#define FINISHER_SYMBOL "dwell_finish_call"
#define CUT_CALL_MAGIC UINT64_C(0x7475636c6c657764)

enum {
    MAX_TRANSFER_SIZE = 0x7ffff000, /* the kernel's MAX_RW_COUNT */
};

/* How the finisher does the rest of the call. */
enum remainder {
    REMAINDER_NONE,
    REMAINDER_BUFFER,   /* read, write, recvfrom, sendto */
    REMAINDER_VECTOR,   /* readv, writev */
    REMAINDER_MESSAGE,  /* recvmsg, sendmsg */
    REMAINDER_MESSAGES, /* recvmmsg, sendmmsg */
    REMAINDER_REPEAT,   /* the same call, for what is left */
    REMAINDER_CONNECT,
};

/* What the call waits for. */
enum channel {
    CHANNEL_NONE, /* it never waits, or not on a descriptor that can be polled */
    CHANNEL_PIPE,
    CHANNEL_SOCKET,
    CHANNEL_TERMINAL,
};

struct cut_call {
    uint64_t arguments[6];
    int64_t done; /* what the call returned */
    uint16_t number;
    uint8_t remainder;
    uint8_t channel;
    uint8_t is_input;
    int32_t descriptor;
    int32_t flags;         /* those of a call on a socket: MSG_WAITALL and so on */
    uint32_t control_size; /* of recvmsg's buffer for ancillary data, or 0 if that is not known */
    uint64_t magic;        /* lets a later pause find `pc` on the stack */
    uint64_t pc;
};
