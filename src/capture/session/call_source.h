/* Answers the processes that ask how to hook their modules, and knows what their calls refer to. */
#pragma once

#include "capture/collect/collector.h"
#include "capture/collect/worker.h"
#include "capture/session/root_callers.h"
#include "patch/planner/planner.h"

/* Zeroed, it follows no calls. */
struct call_source {
    /* While the worker has jobs, these two are its alone, but for the planner's settings. */
    struct planner planner;
    int64_t planning_ns;
    struct worker worker;
    /* The drain thread's copies of the planner's results. */
    struct map plans; /* by module */
    VECTOR(struct hooked_site) sites;
    bool has_roots;

    struct map stored_plans; /* a plan to its offset in the session's file */
    struct collector *collector;
    struct ring_reader *session;
    size_t unhooked_recorded;
    bool has_started;
    struct error *refusal; /* for which the program was ended before its main function */
    struct root_callers callers;
};

/* For the injector. The plans are there once call_source_has_planned says so. */
void call_source_plan_injection(struct call_source *source, const struct address_space *space);
bool call_source_has_planned(const struct call_source *source, const struct address_space *space,
                             bool injects);
/* Only before the recorder's loop begins. It calls `meanwhile` often, unless that is NULL. */
void call_source_await_plans(struct call_source *source, void (*meanwhile)(void *context),
                             void *context);
/* NULL if it has none yet. A plan's hooks never change. */
const struct module_plan *call_source_find_plan(const struct call_source *source,
                                                const struct module *module);
/* These two never wait. A reply that takes work is sent when the worker is polled. */
void call_source_plan(struct call_source *source, const struct ring_record *request,
                      struct process *process, struct module *module);
void call_source_ready(struct call_source *source, const struct ring_record *request);
/* `snapshot` may be NULL. */
void call_source_add_callers(struct call_source *source, const struct ring_record *record,
                             struct process *process, const struct snapshot *snapshot);
/* NULL if there is none with that id. */
const struct hooked_site *call_source_site(const struct call_source *source, uint32_t id);
/* At the end: an error if there was nothing to follow. */
struct error *call_source_conclude(struct call_source *source);
void call_source_deinit(struct call_source *source);
