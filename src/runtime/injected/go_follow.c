/* The C code that Go's probes call. patch/go/probes.h explains the mechanism. */
#include "runtime/calls/values.h"
#include "runtime/core/event_writer.h"
#include "runtime/injected/go_values.h"
#include "runtime/injected/lanes.h"

/* The start of runtime.g, which is the same in all the releases that the recorder accepts. */
struct goroutine {
    uint64_t stack_low;
    uint64_t stack_high;
    uint64_t stack_guard;
    uint64_t unused[3];
    uint64_t thread;
};

/*
 * Go's stackFork: the stack guard while a forked child runs on the goroutine's stack before exec.
 */
#define FORKING ((uint64_t)-1234)
/* The position of a call inherited from the goroutine's creator: above every real frame. */
#define INHERITED_POSITION (NOT_A_CALL - 1)

enum {
    STACK_IN_PLACE = 1536 /* twice what try_in_place takes */
};

struct probe {
    const struct go_frame *frame;
    const struct go_site *site;
    const struct goroutine *goroutine;
    /*
     * The frame's offset from the top of its stack, which stays the same when Go moves the stack.
     */
    uint64_t position;
    struct lane *lane;
    uint64_t follows; /* an event that comes before this goroutine's next */
    const struct lane *creator;
};

static inline uint64_t id_of(const struct goroutine *goroutine)
{
    return *(const uint64_t *)((const char *)goroutine + go_layout.id_offset);
}

/* A system call would cost as much as the rest of a request's probes. */
static inline uint64_t running_thread_id(void)
{
    const struct goroutine *running =
        (const struct goroutine *)machine_goroutine(go_layout.goroutine_place);
    return *(const uint64_t *)(running->thread + go_layout.tid_offset);
}

static inline struct lane *held_lane(const struct goroutine *goroutine)
{
    const struct lane_link *link = lane_link_of((uintptr_t)goroutine, false);
    return link && link->lane &&
                   atomic_load_explicit(&link->lane->holder, memory_order_relaxed) ==
                       (uintptr_t)goroutine
               ? link->lane
               : NULL;
}

static inline uint64_t depth_in(const struct lane *lane)
{
    return (uint64_t)(lane->calls.top - lane->calls.depth_zero);
}

static void end_up_to(uint64_t position)
{
    while (shadow.top->sp < position)
        shadow_end(EVENT_UNWOUND);
}

/* Writes an EVENT_GOROUTINE if the lane's goroutine or thread has changed. False if it was lost. */
static bool announce(const struct probe *probe)
{
    struct lane *lane = probe->lane;
    uint64_t id = id_of(probe->goroutine);
    if (lane->goroutine == id && lane->go_thread == probe->goroutine->thread)
        return true;
    struct event event = {
        .kind = EVENT_GOROUTINE,
        .operands = {[OPERAND_REFERENCE] = probe->follows,
                     [OPERAND_THREAD] = running_thread_id() |
                                        (connection_attachment.pid_namespace ? TID_IS_LOCAL : 0),
                     [OPERAND_NUMBER] = id}};
    uint64_t written = shadow_is_in_step() ? event_write(&event) : 0;
    if (written) {
        lane->goroutine = id;
        lane->go_thread = probe->goroutine->thread;
        lane->last_handover = written;
    }
    return written;
}

static void begin_call(void *argument)
{
    const struct probe *probe = argument;
    const struct call_site *site = &probe->site->call;
    end_up_to(probe->position + 1);
    bool is_in_range = shadow_depth() && shadow_depth() < call_settings.max_depth;
    if (!is_in_range && !(site->flags & SITE_IS_ROOT))
        return;
    if (!shadow_make_room()) {
        event_count_lost();
        return;
    }
    struct shadow_entry entry = {.sp = probe->position, .site = site->id, .flags = site->flags};
    if (!announce(probe)) {
        event_count_lost();
        shadow_count_dropped_call();
        entry.flags |= CALL_WAS_LOST;
        *++shadow.top = entry;
        return;
    }
    go_values_write(probe->frame, probe->site, call_settings.takes_callers && !shadow_depth());
    shadow_begin(EVENT_CALL, entry);
}

static void end_call(void *argument)
{
    const struct probe *probe = argument;
    announce(probe);
    end_up_to(probe->position);
    if (shadow.top->sp == probe->position && shadow.top->site == probe->site->call.id) {
        go_values_write(probe->frame, probe->site, false);
        shadow_end(EVENT_RETURN);
    }
    end_up_to(probe->position + 1);
}

static void note_creation(void *argument)
{
    struct probe *probe = argument;
    if (shadow_is_in_step())
        probe->follows = event_write(&(struct event){.kind = EVENT_THREAD_CREATE});
}

static void inherit_calls(void *argument)
{
    const struct probe *probe = argument;
    const struct shadow_stack *calls = &probe->creator->calls;
    bool is_announced = announce(probe);
    for (const struct shadow_entry *call = calls->bottom + 1;
         call <= calls->top && shadow_make_room(); call++) {
        struct shadow_entry entry = {
            .sp = INHERITED_POSITION, .site = call->site, .flags = call->flags};
        if (is_announced && !(entry.flags & CALL_WAS_LOST)) {
            shadow_begin(EVENT_CALL_INHERITED, entry);
        } else {
            entry.flags |= CALL_WAS_LOST;
            *++shadow.top = entry;
        }
    }
}

/* Fills in the probe's lane, unless none is free. */
static void take_lane(struct probe *probe)
{
    struct lane_link *link = lane_link_of((uintptr_t)probe->goroutine, true);
    const struct lane *previous = link ? link->lane : NULL;
    probe->lane = link ? lane_take(link) : NULL;
    if (!probe->lane) {
        connection_count_lost_event();
        connection_count_lost_event();
        shadow_count_dropped_call();
        return;
    }
    if (probe->lane->owner != connection_owner())
        lane_reset(probe->lane);
    /*
     * The goroutine is moving to another lane, and so to another event stream. Its new events must
     * be ordered after its old ones. The goroutine that took over the old lane writes an
     * EVENT_GOROUTINE there, behind those old events, so the new ones refer to the old lane's
     * latest such event.
     */
    if (previous && previous != probe->lane && previous->owner == connection_owner() &&
        !probe->follows)
        probe->follows = previous->last_handover;
}

static inline void release_if_outside(struct lane *lane)
{
    if (!depth_in(lane))
        atomic_store_explicit(&lane->holder, 0, memory_order_release);
}

/* The fast path. No signal handler runs Go code on a goroutine, so this cannot be re-entered. */
static inline bool try_plainly(const struct probe *probe, enum event_kind kind, uint32_t unusual)
{
    struct lane *lane = probe->lane;
    return lane->calls.is_plain && lane->go_thread == probe->goroutine->thread &&
           !(probe->site->call.flags & unusual) &&
           (depth_in(lane)
                ? !(lane->calls.top->flags & CALL_WAS_LOST)
                : lane->goroutine == id_of(probe->goroutine) && !call_settings.takes_callers) &&
           event_try_word_in(&lane->ring, lane->ring.head, event_word(kind, probe->site->call.id));
}

/*
 * Between the two paths, for fetches and for a change of goroutine or thread, which most requests
 * have. It stays on the goroutine's stack, so the ring must have room: making room takes more
 * stack.
 */
__attribute__((noinline)) static bool try_in_place(const struct probe *probe, enum event_kind kind)
{
    const struct lane *lane = probe->lane;
    const struct call_site *site = &probe->site->call;
    if (!lane->calls.is_plain || site->flags & (SITE_HAS_ARGUMENTS | SITE_HAS_RESULT) ||
        (depth_in(lane) ? lane->calls.top->flags & CALL_WAS_LOST : call_settings.takes_callers) ||
        (uintptr_t)probe->frame - probe->goroutine->stack_low < STACK_IN_PLACE)
        return false;
    char *results = shadow_idle_stack();
    char *end = site->flags & SITE_HAS_FETCHES ? go_values_fetch(probe->frame, probe->site, results)
                                               : results;
    if (!event_has_room(3, (size_t)(end - results)) || !announce(probe))
        return false;
    if (end > results)
        values_write(results, end, NULL);
    return event_write_word(event_word(kind, site->id));
}

static inline void enter(struct probe *probe)
{
    const struct call_site *site = &probe->site->call;
    if (!probe->lane && site->flags & SITE_IS_ROOT && injection.is_active &&
        id_of(probe->goroutine) && connection_session())
        take_lane(probe);
    if (!probe->lane)
        return;
    struct shadow_stack *calls = &probe->lane->calls;
    bool is_deeper = calls->top->sp > probe->position;
    if (is_deeper
            ? depth_in(probe->lane) >= call_settings.max_depth && !(site->flags & SITE_IS_ROOT)
            : calls->top->sp == probe->position && calls->top->site == site->id)
        return; /* out of range, or a loop back to the start */
    if (is_deeper && calls->top + 1 < calls->end &&
        (try_plainly(probe, EVENT_CALL, SITE_HAS_ARGUMENTS | SITE_HAS_FETCHES) ||
         try_in_place(probe, EVENT_CALL))) {
        *++calls->top =
            (struct shadow_entry){.sp = probe->position, .site = site->id, .flags = site->flags};
        return;
    }
    shadow_run_apart(begin_call, probe);
    release_if_outside(probe->lane);
}

static inline void leave(struct probe *probe)
{
    struct shadow_stack *calls = &probe->lane->calls;
    if (calls->top->sp > probe->position)
        return;
    if (calls->top->sp == probe->position && calls->top->site == probe->site->call.id &&
        (try_plainly(probe, EVENT_RETURN, SITE_HAS_RESULT | SITE_HAS_FETCHES) ||
         try_in_place(probe, EVENT_RETURN)))
        calls->top--;
    else
        shadow_run_apart(end_call, probe);
    release_if_outside(probe->lane);
}

/*
 * Hands the creator's open calls to a new goroutine, at the entry and exit of runtime.newproc1.
 * That runs on the thread's g0, which has no lane. So g0's link is pointed at the creator's lane
 * and then at the new goroutine's, which makes `shadow` and `event_ring` mean those.
 */
__attribute__((noinline)) static void follow_start(struct probe *probe)
{
    struct lane_link *own = lane_link_of((uintptr_t)probe->goroutine, true);
    if (!own)
        return;
    if (probe->site->call.role == ROLE_GO_CREATING) {
        own->lane = held_lane((const struct goroutine *)probe->frame->other_registers[0]);
        return;
    }
    probe->creator = own->lane;
    if (probe->creator && probe->creator->calls.bottom && connection_session()) {
        shadow_run_apart(note_creation, probe);
        probe->goroutine = (const struct goroutine *)probe->frame->first_register;
        take_lane(probe);
        own->lane = probe->lane;
        shadow_run_apart(inherit_calls, probe);
        if (probe->lane)
            release_if_outside(probe->lane);
    }
    own->lane = NULL;
}

void go_probe(const struct go_frame *frame)
{
    const struct goroutine *goroutine =
        (const struct goroutine *)machine_goroutine(go_layout.goroutine_place);
    const struct go_site *site = machine_go_site(frame);
    enum site_role role = site->call.role;
    struct lane *lane =
        role == ROLE_GO_CREATING || role == ROLE_GO_CREATED ? NULL : held_lane(goroutine);
    if (role == ROLE_EXEC) {
        connection_announce_exec();
        return;
    }
    if ((!lane && !(site->call.flags & SITE_IS_ROOT)) || goroutine->stack_guard == FORKING)
        return;
    struct probe probe = {.frame = frame,
                          .site = site,
                          .goroutine = goroutine,
                          .position = (uintptr_t)&frame->return_address - goroutine->stack_high,
                          .lane = lane};
    if (role == ROLE_GO_EXIT)
        probe.position = INHERITED_POSITION;
    if (role == ROLE_CALL)
        enter(&probe);
    else if (role == ROLE_GO_CREATING || role == ROLE_GO_CREATED)
        follow_start(&probe);
    else if (lane)
        leave(&probe);
}
