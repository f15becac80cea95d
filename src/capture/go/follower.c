#include "capture/go/follower.h"

#include <inttypes.h>

#include "recording/goroutines.h"

enum {
    WORD = sizeof(uint64_t),
    MAX_GOROUTINES = 1 << 24,
    SLOTS_IN_READ = 128,
    /* To copy this many bytes between two goroutines is quicker than to read them apart. */
    LARGEST_GAP = 1024,
    LARGEST_STACK_COPY = 4 << 20,
    STACK_ATTEMPTS = 3,
    /* More goroutines than this at one site would fill each chunk with the same wait. */
    GOROUTINE_CROWD = 100,
};

/* What a sweep may take on average. With more to do, sweeps are further apart. */
#define SWEEP_NS (30 * MICROSECOND)
#define LONGEST_LOOK_NS MILLISECOND
#define NOTABLE_GAP_NS (250 * MILLISECOND)

void goroutine_follower_init(struct goroutine_follower *follower, struct go_process *process,
                             struct watch *waits, int64_t period_ns)
{
    *follower = (struct goroutine_follower){
        .process = process,
        .waits = waits,
        .sites.process = process,
        .listed_ns = process->attached_ns ?: monotonic_ns(),
        .period_ns = period_ns,
        .budget = {.most_ns = 2 * MILLISECOND,
                   .share = LESSER((double)SWEEP_NS / (double)period_ns, 0.5)},
    };
    follower->refilled_ns = monotonic_ns();
}

struct goroutine_slot *goroutine_follower_slot(const struct goroutine_follower *follower,
                                               uint64_t address)
{
    const struct map_entry *entry = map_find(&follower->slot_indexes, address);
    return entry ? &follower->slots.items[entry->number] : NULL;
}

void goroutine_slot_note(struct goroutine_slot *slot, const struct go_process *process,
                         const struct goroutine *goroutine, int64_t began_ns, int64_t ended_ns)
{
    slot->earlier = slot->latest;
    slot->latest = (struct slot_reading){.began_ns = began_ns,
                                         .ended_ns = ended_ns,
                                         .id = goroutine->id,
                                         .labels = goroutine->labels,
                                         .collections = process->collections};
    slot->latest.collections_before_labels = slot->earlier.labels == goroutine->labels
                                                 ? slot->earlier.collections_before_labels
                                                 : slot->earlier.collections;
    slot->stack_low = goroutine->stack_low;
    slot->stack_high = goroutine->stack_high;
    slot->creator = goroutine->creator;
}

/* An `id` of 0 is for a crowd. */
static void add_wait(const struct goroutine_follower *follower, struct goroutine_site *site,
                     uint64_t id, struct go_wait_object object, struct wait_period period)
{
    const struct go_process *process = follower->process;
    struct batch *batch = process->collector->batch;
    struct wait_site wait = {.cause.kind = site->kind};
    AUTO_FREE char *pipe = NULL;
    if (site->kind == WAIT_LOCK) {
        wait.cause.variable = object.number;
        wait.variable = address_space_find_variable(&process->code, object.number);
    } else if (object.kind == WAIT_NETWORK) {
        wait.cause.socket = object.number;
    } else if (object.kind == WAIT_PIPE) {
        wait.cause.kind = WAIT_PIPE;
        pipe = object.number ? format_string("pipe:[%" PRIu64 "]", object.number) : NULL;
        wait.cause.object = pipe;
    }
    if (wait.cause.socket)
        socket_names_ask(&follower->waits->reader.sockets, object.number, process->pid,
                         object.descriptor);
    goroutine_site_enter_batch(site, process->collector);
    wait_log_add_goroutine(
        &follower->waits->log, go_process_identity(process), period, &wait,
        site->kind == WAIT_RUNQUEUE
            ? batch_add_frame(batch, site->stack_id, marker_frame(MARKER_RUNQUEUE))
            : site->stack_id,
        batch_add_goroutine_id(batch, site->tags_id, id));
}

static struct wait_period take_period(struct goroutine_slot *slot, int64_t until_ns)
{
    int64_t length_ns = GREATER(until_ns - slot->booked_ns, 0);
    slot->booked_ns += length_ns;
    return (struct wait_period){
        .end_ns = slot->booked_ns, .length_ns = length_ns, .weight_ns = length_ns};
}

static void book(const struct goroutine_follower *follower, struct goroutine_slot *slot,
                 int64_t until_ns)
{
    struct wait_period period = take_period(slot, until_ns);
    if (slot->site && slot->site->is_wait && period.length_ns)
        add_wait(follower, slot->site, slot->id, slot->object, period);
}

struct crowd {
    struct goroutine_site *site;
    struct go_wait_object object; /* if all have the same */
    struct wait_period period;
};

void goroutine_follower_book(struct goroutine_follower *follower, bool merges_crowds)
{
    int64_t now_ns = monotonic_ns();
    AUTO_VECTOR VECTOR(struct crowd) crowds = {0};
    CLEANUP(map_deinit) struct map places = {0};
    vector_each (slot, &follower->slots) {
        if (!slot->site || !slot->site->is_wait)
            continue;
        if (!merges_crowds || slot->site->members <= GOROUTINE_CROWD || slot->site->is_in_request) {
            book(follower, slot, now_ns);
            continue;
        }
        struct map_entry *place = map_insert(&places, (uintptr_t)slot->site + slot->object.kind);
        if (!place->number || !crowds.count) {
            vector_push(&crowds, {slot->site, slot->object, {.end_ns = now_ns}});
            place->number = crowds.count;
        }
        struct crowd *crowd = &crowds.items[place->number - 1];
        struct wait_period period = take_period(slot, now_ns);
        crowd->period.length_ns = GREATER(crowd->period.length_ns, period.length_ns);
        crowd->period.weight_ns += period.weight_ns;
        crowd->object.number *= crowd->object.number == slot->object.number;
    }
    vector_each (crowd, &crowds)
        add_wait(follower, crowd->site, 0, crowd->object, crowd->period);
    goroutine_sites_tidy(&follower->sites);
}

/* Empty unless the goroutine held still. If it did not, `goroutine` becomes what it is now. */
static struct text copy_stack(struct goroutine_follower *follower, uint64_t address,
                              struct goroutine *goroutine)
{
    const struct go_runtime_layout *layout = follower->process->layout;
    if (goroutine->sp < goroutine->stack_low || goroutine->sp >= goroutine->stack_high)
        return TEXT("");
    size_t size = LESSER(goroutine->stack_high - goroutine->sp, LARGEST_STACK_COPY);
    const struct iovec places[] = {go_place(goroutine->sp, size),
                                   go_place(address, layout->g.size)};
    vector_reserve(&follower->stack, size + layout->g.size);
    if (!go_read_places(follower->process, places, COUNT_OF(places), follower->stack.items))
        return TEXT("");
    struct goroutine before = *goroutine;
    *goroutine = goroutine_decode(layout, follower->stack.items + size);
    return (struct text){follower->stack.items,
                         memcmp(&before, goroutine, sizeof before) == 0 ? size : 0};
}

static struct text read_stack(struct goroutine_follower *follower, uint64_t address,
                              struct goroutine *goroutine)
{
    struct text stack = TEXT("");
    for (int attempt = 0; attempt < STACK_ATTEMPTS && goroutine->sp && !stack.length; attempt++)
        stack = copy_stack(follower, address, goroutine);
    return stack;
}

struct goroutine_site *goroutine_follower_read_site(struct goroutine_follower *follower,
                                                    uint64_t address, struct goroutine *goroutine)
{
    struct text stack = read_stack(follower, address, goroutine);
    return goroutine_sites_find(&follower->sites, goroutine, stack);
}

static struct go_wait_object read_polled(const struct go_process *process, uint64_t description)
{
    uint64_t descriptor;
    struct wait_cause cause = {0};
    if (!go_read(process, description + process->layout->release->poll.descriptor, &descriptor,
                 sizeof descriptor) ||
        descriptor > INT32_MAX)
        return (struct go_wait_object){0};
    call_describe_descriptor(process->pid, (int)descriptor, &cause);
    AUTO_FREE char *path = cause.object;
    bool is_pipe = path && starts_with(path, "pipe:[");
    return (struct go_wait_object){.number = is_pipe ? strtoull(path + strlen("pipe:["), NULL, 10)
                                                     : cause.socket,
                                   .descriptor = (int)descriptor,
                                   .kind = cause.kind};
}

static struct go_wait_object read_object(const struct go_process *process,
                                         const struct goroutine_site *site, struct text stack,
                                         const struct goroutine *goroutine)
{
    uint64_t offset = goroutine->stack_high - site->argument_depth - goroutine->sp;
    if (!site->argument_depth || offset >= stack.length || stack.length - offset < WORD)
        return (struct go_wait_object){0};
    uint64_t argument = go_number_at(stack.start, offset, WORD);
    return site->kind == WAIT_NETWORK
               ? read_polled(process, argument)
               : (struct go_wait_object){.number = argument - site->object_offset};
}

static bool is_followed(struct goroutine_follower *follower, const struct goroutine *goroutine)
{
    return goroutine->state != GOROUTINE_DEAD &&
           !goroutine_sites_is_runtimes_own(&follower->sites, goroutine);
}

static void follow_change(struct goroutine_follower *follower, struct goroutine_slot *slot,
                          struct goroutine *goroutine, int64_t changed_ns)
{
    struct text stack = is_followed(follower, goroutine)
                            ? read_stack(follower, slot->address, goroutine)
                            : TEXT("");
    struct goroutine_site *site = is_followed(follower, goroutine)
                                      ? goroutine_sites_find(&follower->sites, goroutine, stack)
                                      : NULL;
    struct go_wait_object object =
        site ? read_object(follower->process, site, stack, goroutine) : (struct go_wait_object){0};
    /* One whose stack was missed is read again at the next sweep. */
    slot->stop =
        goroutine->sp && site && !stack.length ? 0 : hash_bytes(goroutine, sizeof *goroutine);
    if (site == slot->site && goroutine->id == slot->id && object.number == slot->object.number)
        return;
    book(follower, slot, changed_ns);
    if (slot->site)
        slot->site->members--;
    if (site)
        site->members++;
    follower->has_changed |= site != slot->site;
    slot->site = site;
    slot->id = goroutine->id;
    slot->object = object;
    /* The socket may be closed by the time that the wait is booked. */
    if (object.kind == WAIT_NETWORK)
        socket_names_ask(&follower->waits->reader.sockets, object.number, follower->process->pid,
                         object.descriptor);
}

/* Returns whether it saw any slot for the first time. */
static bool sweep_some(struct goroutine_follower *follower)
{
    const struct go_process *process = follower->process;
    size_t size = process->layout->g.size;
    struct goroutine_slot *slots = follower->slots.items + follower->next_slot;
    size_t count = LESSER(follower->slots.count - follower->next_slot, SLOTS_IN_READ);
    struct iovec places[SLOTS_IN_READ];
    size_t offsets[SLOTS_IN_READ];
    size_t place_count = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t gap = i ? slots[i].address - (slots[i - 1].address + size) : UINT64_MAX;
        if (gap > LARGEST_GAP) {
            places[place_count++] = go_place(slots[i].address, 0);
            gap = 0;
        }
        places[place_count - 1].iov_len += gap + size;
        offsets[i] = total + gap;
        total += gap + size;
    }
    follower->next_slot = (follower->next_slot + count) % follower->slots.count;
    follower->has_swept |= !follower->next_slot;
    vector_reserve(&follower->copies, total);
    int64_t now_ns = monotonic_ns();
    if (!go_read_places(process, places, place_count, follower->copies.items))
        return false;
    int64_t read_ns = monotonic_ns();
    bool saw_new = false;
    for (size_t i = 0; i < count; i++) {
        struct goroutine_slot *slot = &slots[i];
        struct goroutine goroutine =
            goroutine_decode(process->layout, follower->copies.items + offsets[i]);
        saw_new |= !slot->latest.began_ns;
        goroutine_slot_note(slot, process, &goroutine, now_ns, read_ns);
        if (follower->waits && hash_bytes(&goroutine, sizeof goroutine) != slot->stop)
            follow_change(follower, slot, &goroutine,
                          slot->swept_ns ? (slot->swept_ns + now_ns) / 2 : slot->booked_ns);
        slot->swept_ns = now_ns;
    }
    return saw_new;
}

static int lower_first(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void begin_sweep(struct goroutine_follower *follower, int64_t now_ns)
{
    const struct go_process *process = follower->process;
    if (follower->waits && follower->sweep_began_ns &&
        now_ns - follower->sweep_began_ns > GREATER(NOTABLE_GAP_NS, 4 * follower->period_ns) &&
        follower->slots.count > (size_t)SLOTS_IN_READ * SLOTS_IN_READ) {
        follower->waits->go_crowded_until_ns = now_ns + 2 * (now_ns - follower->sweep_began_ns);
        go_process_notice(process, AFFECTS_WAITS,
                          "short waits are rough estimates for the goroutines",
                          "there are so many that each is seen under four times a second; a "
                          "higher --waits=HZ spends more time on them");
    }
    follower->sweep_began_ns = now_ns;
    AUTO_VECTOR u64_vector addresses = {0};
    if (!go_read_pointers(process, process->layout->goroutines, follower->slots.count,
                          MAX_GOROUTINES, &addresses))
        return;
    int64_t born_ns =
        follower->slots.count ? (follower->listed_ns + now_ns) / 2 : follower->listed_ns;
    follower->listed_ns = now_ns;
    vector_sort(&addresses, lower_first);
    vector_each (address, &addresses) {
        map_insert(&follower->slot_indexes, *address)->number = follower->slots.count;
        vector_push(&follower->slots, {.address = *address, .booked_ns = born_ns});
    }
}

bool goroutine_follower_look(struct goroutine_follower *follower)
{
    int64_t start_ns = monotonic_ns(), now_ns = start_ns;
    time_budget_refill(&follower->budget, now_ns - follower->refilled_ns);
    follower->refilled_ns = now_ns;
    if (follower->budget.left_ns < 0 ||
        (!follower->next_slot && now_ns - follower->sweep_began_ns < follower->period_ns / 2))
        return false;
    if (!follower->next_slot)
        begin_sweep(follower, now_ns);
    bool saw_new = false;
    while (follower->slots.count) {
        /* A slot is new only once, and the first sight of a process should not take seconds. */
        saw_new = sweep_some(follower);
        now_ns = saw_new ? monotonic_ns() : time_budget_charge(&follower->budget, now_ns);
        if (!follower->next_slot || now_ns - start_ns > LONGEST_LOOK_NS)
            break;
    }
    return saw_new && follower->next_slot;
}

void goroutine_follower_sweep(struct goroutine_follower *follower)
{
    follower->next_slot = 0;
    begin_sweep(follower, monotonic_ns());
    while (follower->slots.count) {
        sweep_some(follower);
        if (!follower->next_slot)
            break;
    }
}

void goroutine_follower_deinit(struct goroutine_follower *follower)
{
    goroutine_sites_deinit(&follower->sites);
    go_threads_deinit(&follower->threads);
    vector_free(&follower->slots);
    map_deinit(&follower->slot_indexes);
    buffer_deinit(&follower->copies);
    buffer_deinit(&follower->stack);
}
