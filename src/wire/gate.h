/*
 * How a process that cannot load the preloaded library tells the recorder so.
 *
 * Such a process may be 32-bit, or another user's, so it does not use the session's memory. It
 * sends one packet to a Unix socket in the abstract namespace. Every local user can see that
 * socket's name, so the name is only a hash of DWELL_SESSION, and the packet proves where it comes
 * from by holding the variable's whole value.
 *
 * This header needs no libc, and its structs are the same in 32-bit code.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* In LD_PRELOAD, between dwell's folder of gates and the rest of a gate's name. */
#define GATE_PATH_MARK "/$PLATFORM/libdwell-gate"

enum refusal_cause {
    REFUSAL_32_BIT,
    REFUSAL_MUSL,
    REFUSAL_GLIBC, /* too old, or else the library could not be read or mapped */
    REFUSAL_OTHER_LIBC,
    REFUSAL_UNREADABLE,  /* sent before the exec, by the library itself */
    REFUSAL_ENVIRONMENT, /* likewise: the next program does not get dwell's variables */
};

/* Each text ends with a zero byte. */
struct refusal_packet {
    uint32_t cause;
    char glibc_version[16];
    char session[108];
    char executable[64]; /* with no folder */
    char invoked_as[64]; /* argv[0], likewise; for when the executable is the dynamic loader */
};

/* A struct sockaddr_un, cut to the length of our name. */
struct refusal_address {
    uint16_t family;
    char name[24];
};

static inline struct refusal_address refusal_address_of(const char *session)
{
    uint32_t hash = 0x811c9dc5; /* FNV-1a */
    for (; *session; session++)
        hash = (hash ^ (uint8_t)*session) * 0x1000193;
    struct refusal_address address = {.family = 1 /* AF_UNIX */, .name = "\0dwell-refusals-"};
    for (size_t i = sizeof address.name; i-- > sizeof address.name - 8; hash >>= 4)
        address.name[i] = "0123456789abcdef"[hash & 15];
    return address;
}
