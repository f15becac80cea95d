/* What --event can sample besides CPU time. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "recording/chunk.h"

struct counted_event {
    const char *name;
    uint32_t type; /* these two are as perf_event_open takes them */
    uint64_t config;
    uint64_t period; /* events between two samples */
};

typedef VECTOR(struct counted_event) counted_event_vector;

/* "NAME" or "NAME:PERIOD". An event that is there already is replaced. */
struct error *counted_events_add(counted_event_vector *events, const char *text);
struct sample_type counted_event_type(const struct counted_event *event);
