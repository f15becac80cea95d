/*
 * How a recorder reaches the libdwell of a process that was started without one.
 *
 * libdwell has a door in its data, which the recorder finds by its magic, so `strip` does no harm.
 * During a pause the recorder maps the session into the process, fills in the offer, and sets the
 * two flags. No code of libdwell's runs then, as the thread that is borrowed may hold any lock. The
 * program's next call of the API takes the offer up. When the session ends, the next one clears the
 * flags again.
 */
#pragma once

#include "wire/session.h"

#define DOOR_MAGIC "dwell door " SESSION_VERSION

enum {
    /* dwell_listeners counts open requests in its low bytes. The recorder sets this one. */
    LISTENERS_RECORDER_BYTE = 3
};

struct door {
    char magic[16];
    uint64_t listeners;   /* the address of dwell_listeners, which may be in another module */
    uint64_t is_recorded; /* and that of a bool */
    /* Events that refer to these, or to earlier ones, are of another recording or of none. */
    _Atomic uint64_t last_request;
    _Atomic uint64_t last_stream;
    uint64_t was_started_recorded; /* its scopes have that session's ids, so it can join no other */
    struct door_offer {
        uint64_t session; /* its address. A later one is mapped over it */
        struct attachment attachment;
        uint64_t last_old_request;
        uint64_t last_old_stream;
        _Atomic uint64_t number; /* from 1; written last */
    } offer;
};
