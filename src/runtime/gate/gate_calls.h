/* The gate's system calls. The numbers are spelled out, as 32-bit headers are seldom installed. */
#pragma once

enum {
    NONBLOCKING_PACKET_SOCKET = 5 | 04000 | 02000000, /* SOCK_SEQPACKET, _NONBLOCK and _CLOEXEC */
    SEND_WITHOUT_SIGPIPE = 0x4000,                    /* MSG_NOSIGNAL */
    CURRENT_FOLDER = -100,                            /* AT_FDCWD */
};

#if defined(__aarch64__)
#include "runtime/gate/gate_aarch64.h"
#else
#include "runtime/gate/gate_x86.h"
#endif
