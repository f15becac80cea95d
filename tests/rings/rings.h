#pragma once

enum {
    WRITERS = 2,
    /* Enough for a ring to grow to its largest, and go round several times. */
    EVENTS_EACH = 200000,
    EVENTS_FOR_SITE = 100,
    RECORDS_EACH = 1500,
    RECORD_SIZE = 8000,
};

/* ThreadSanitizer goes by addresses, so both sides use this one mapping of the whole file. */
extern char *shared_file;
/* Used only relaxed, so that it orders nothing. */
extern _Atomic int early_reads;

static inline char site_letter(int event)
{
    return (char)('a' + event / EVENTS_FOR_SITE % 26);
}

void writers_connect(void);
void *write_events(void *unused);
void *write_records(void *unused);
