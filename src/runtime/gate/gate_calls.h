/* The gate's system calls. */
#pragma once

enum {
    NONBLOCKING_PACKET_SOCKET = 5 | 04000 | 02000000, /* SOCK_SEQPACKET, _NONBLOCK and _CLOEXEC */
    SEND_WITHOUT_SIGPIPE = 0x4000,                    /* MSG_NOSIGNAL */
    CURRENT_FOLDER = -100,                            /* AT_FDCWD */
};

#if __SIZEOF_POINTER__ == 4
#include "wire/processors.h"

#include PROCESSOR_FILE(gate, h)
#else
#include <sys/syscall.h>

#include "wire/system_call.h"

static inline long gate_system_call(long number, long a, long b, long c, long d)
{
    return machine_enter_kernel(number, a, b, c, d, 0, 0);
}
#endif
