/*
 * A function's epilogue is its own unwind rule: it puts back the stack pointer and the saved
 * registers. So we run the code from the program counter to a return, on symbols in place of
 * values, and read off where each of the caller's registers came from. Any path will do, as all
 * must leave the caller the same. This needs no symbol table and no frame pointer, and holds in
 * prologues, in epilogues and on realigned stacks.
 *
 * Two things could mislead it. A call may never return, and what follows it then belongs to another
 * frame: so a path that passes a call not known to return counts only if it keeps the stack aligned
 * as the ABI demands, and if no other path disagrees. And a loop may move the stack pointer: so
 * where two paths meet with different ones, the search starts again with it unknown from there on.
 *
 * Where no return can be reached, we run from the function's entry to the program counter instead,
 * and see where the prologue put things. An interpreter's loop may allow neither, as both the way
 * in and the way out lead through a switch, whose targets we do not know. Then the two runs meet at
 * the switch's jump.
 */
#include "unwind/infer.h"

#include "processor/processor.h"

enum {
    CALL_ALIGNMENT = 16,
    MAX_INSTRUCTIONS = 30000,
    /* With an answer in hand, the search for a path that disagrees ends after this many. */
    ENOUGH_INSTRUCTIONS = 1500,
    MAX_PENDING_PATHS = 1024,
    MAX_PASSES = 4,
    FARTHEST_ENTRY = 128 << 10,
    MAX_ENTRIES_TRIED = 8,
};

struct path {
    uint64_t address;
    bool passed_doubtful_call;
    struct symbolic_value sp_at_call; /* the last such call */
    struct symbolic_state state;
};

struct switch_jump {
    uint64_t address;
    struct inferred_frame frame;
};

typedef VECTOR(struct switch_jump) switch_jump_vector;

struct search {
    struct control_flow *graph;
    uint64_t pc;
    bool is_in_call;
    bool is_from_entry;
    struct map unsteady;          /* the addresses at which the stack pointer depends on the path */
    switch_jump_vector *switches; /* those that the run from the entry came to */
    /* The rest is for one pass. */
    struct map visited; /* to a hash of the stack pointer there */
    VECTOR(struct path) pending;
    bool found_unsteady;
    bool has_answer;
    bool is_certain;
    bool is_refuted;
    struct inferred_frame answer;
    uint64_t *frame_pointer_height; /* if not NULL, gets what infer_frame_pointer returns */
};

static const struct symbolic_value lost = {.root = FIRST_OPAQUE_ROOT};

static bool is_known(struct symbolic_value value)
{
    return value.root < REGISTER_PC;
}

static bool is_preserved(unsigned number)
{
    return host_processor->preserved_registers >> number & 1;
}

/*
 * In mid-prologue, a register may be about to be saved through one pointer, and be restored through
 * another. That looks like a load of what the slot holds now, which is nothing yet.
 */
static bool may_be_unsaved(const struct symbolic_state *state, struct symbolic_value restored,
                           unsigned number)
{
    for (size_t i = 0; i < state->store_count && restored.load_count; i++) {
        const struct symbolic_store *store = &state->stores[i];
        bool is_same_pointer = restored.load_count == 1 && store->address.root == restored.root;
        bool is_candidate =
            number == REGISTER_SP
                ? store->was_pushed && is_known(store->value) &&
                      symbolic_is_initial(store->value, (unsigned)store->value.root)
                : symbolic_is_initial(store->value, number) && restored.root != number;
        if (is_candidate && !is_same_pointer)
            return true;
    }
    return false;
}

/* Whether a call made at `inner` leaves the stack aligned, in a function entered at `outer`. */
static bool is_aligned_below(struct symbolic_value inner, struct symbolic_value outer)
{
    int64_t distance = (int64_t)(outer.offset - inner.offset);
    return !symbolic_same_base(inner, outer) ||
           (distance > 0 && distance % CALL_ALIGNMENT == CALL_PUSH_SIZE);
}

static void note_answer(struct search *search, const struct path *path,
                        const struct inferred_frame *frame)
{
    struct symbolic_value cfa = frame->caller[REGISTER_SP];
    if (!is_known(cfa) || !is_known(frame->caller[REGISTER_PC]) ||
        (path->passed_doubtful_call &&
         !is_aligned_below(path->sp_at_call, symbolic_add(cfa, -(uint64_t)CALL_PUSH_SIZE))))
        return;
    struct symbolic_value earlier = search->answer.caller[REGISTER_SP];
    search->is_certain = !path->passed_doubtful_call;
    if (search->is_certain || !search->has_answer)
        search->answer = *frame;
    else if (symbolic_same_base(cfa, earlier) && cfa.offset != earlier.offset)
        search->is_refuted = true;
    search->has_answer = true;
}

static void note_return(struct search *search, const struct path *path)
{
    const struct symbolic_state *state = &path->state;
    struct symbolic_value sp = state->registers[REGISTER_SP];
    if (search->is_from_entry) {
        search->is_refuted |= sp.root == REGISTER_SP && !sp.load_count && sp.offset;
        return;
    }
    struct inferred_frame frame;
    for (unsigned number = 0; number < REGISTER_PC; number++) {
        struct symbolic_value value = state->registers[number];
        frame.caller[number] = may_be_unsaved(state, value, number) ? lost : value;
    }
    frame.caller[REGISTER_SP].offset += CALL_PUSH_SIZE;
    frame.caller[REGISTER_PC] =
        HAS_LINK_REGISTER ? frame.caller[REGISTER_LINK] : symbolic_load(state, sp, lost);
    note_answer(search, path, &frame);
}

/* Turns a value in terms of the registers at the entry into one in terms of those in `state`. */
static struct symbolic_value from_registers(const struct symbolic_state *state,
                                            struct symbolic_value value)
{
    /* Any other register may hold something else on another path. */
    static const unsigned pointers[] = {REGISTER_SP, REGISTER_FP};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        struct symbolic_value held = state->registers[pointers[i]];
        if (symbolic_same_base(held, value))
            return (struct symbolic_value){.root = pointers[i],
                                           .offset = value.offset - held.offset};
    }
    return lost;
}

static struct symbolic_value loaded_from(struct symbolic_value address)
{
    return symbolic_dereference(&address) ? address : lost;
}

static struct symbolic_value find_initial(const struct symbolic_state *state, unsigned number)
{
    /* A slot in the frame holds it on every path, which the register itself may not. */
    struct symbolic_value sp = state->registers[REGISTER_SP];
    for (size_t i = 0; i < state->store_count; i++) {
        const struct symbolic_store *store = &state->stores[i];
        bool was_popped = store->was_pushed && symbolic_same_base(store->address, sp) &&
                          (int64_t)(store->address.offset - sp.offset) < 0;
        if (symbolic_is_initial(store->value, number) && !was_popped)
            return loaded_from(from_registers(state, store->address));
    }
    return symbolic_is_initial(state->registers[number], number) ? state->registers[number] : lost;
}

/* For a run from the entry: the frame in terms of the registers that the run has now. */
static struct inferred_frame frame_so_far(const struct symbolic_state *state)
{
    struct inferred_frame frame;
    struct symbolic_value slot =
        from_registers(state, (struct symbolic_value){.root = REGISTER_SP});
    for (unsigned number = 0; number < REGISTER_PC; number++)
        frame.caller[number] = is_preserved(number) ? find_initial(state, number) : lost;
    frame.caller[REGISTER_SP] = symbolic_add(slot, CALL_PUSH_SIZE);
    frame.caller[REGISTER_PC] =
        HAS_LINK_REGISTER ? find_initial(state, REGISTER_LINK) : loaded_from(slot);
    return frame;
}

static void note_arrival(struct search *search, const struct symbolic_state *state)
{
    search->answer = frame_so_far(state);
    search->has_answer = is_known(search->answer.caller[REGISTER_PC]);
    struct symbolic_value fp = state->registers[REGISTER_FP], sp = state->registers[REGISTER_SP];
    if (search->frame_pointer_height)
        *search->frame_pointer_height = symbolic_same_base(fp, sp) ? fp.offset - sp.offset + 1 : 0;
}

/* Turns a value in terms of the registers in `state` into one in terms of those at the start. */
static struct symbolic_value substitute(const struct symbolic_state *state,
                                        struct symbolic_value value)
{
    if (!is_known(value))
        return lost;
    struct symbolic_value result = state->registers[value.root];
    for (size_t i = 0; i < value.load_count; i++)
        result = symbolic_load(state, symbolic_add(result, (uint64_t)value.loads[i]), lost);
    return symbolic_add(result, value.offset);
}

static void note_switch(struct search *search, const struct path *path, uint64_t address)
{
    if (search->is_from_entry) {
        vector_push(search->switches, {.address = address, .frame = frame_so_far(&path->state)});
        return;
    }
    vector_each (known, search->switches) {
        if (known->address != address)
            continue;
        struct inferred_frame frame;
        for (unsigned number = 0; number < REGISTER_COUNT; number++)
            frame.caller[number] = substitute(&path->state, known->frame.caller[number]);
        note_answer(search, path, &frame);
    }
}

/* False if an earlier path has been here. */
static bool visit(struct search *search, struct path *path)
{
    struct symbolic_value *sp = &path->state.registers[REGISTER_SP];
    if (map_find(&search->unsteady, path->address))
        *sp = symbolic_opaque(~path->address, REGISTER_SP);
    uint64_t hash = hash_pair(hash_pair(sp->root, sp->offset), sp->load_count) | 1;
    struct map_entry *entry = map_insert(&search->visited, path->address);
    if (!entry->number) {
        entry->number = hash;
        return true;
    }
    if (entry->number != hash) {
        map_insert(&search->unsteady, path->address);
        search->found_unsteady = true;
    }
    return false;
}

/* False if the path ends at the call. */
static bool pass_call(struct search *search, struct path *path, struct flow call)
{
    struct call_effect effect = control_flow_call_effect(search->graph, call);
    symbolic_clobber(&path->state, effect.clobbered, call.next - 1);
    struct symbolic_value sp = path->state.registers[REGISTER_SP];
    if (effect.returns == CERTAINLY)
        return true;
    /* Only callees in plain sight are called with the stack unaligned. */
    if (search->is_from_entry)
        search->is_refuted |= !is_aligned_below(sp, (struct symbolic_value){.root = REGISTER_SP});
    else if (path->passed_doubtful_call && symbolic_same_base(sp, path->sp_at_call) &&
             (sp.offset - path->sp_at_call.offset) % CALL_ALIGNMENT)
        return false;
    path->passed_doubtful_call = true;
    path->sp_at_call = sp;
    return effect.returns == PERHAPS;
}

/* Loops go first, so that one that moves the stack pointer is seen before the return after it. */
static void branch(struct search *search, struct path *path, struct flow flow)
{
    bool is_backward = flow.target < flow.next;
    path->address = is_backward ? flow.next : flow.target;
    if (search->pending.count < MAX_PENDING_PATHS)
        vector_push(&search->pending, *path);
    path->address = is_backward ? flow.target : flow.next;
}

static void follow(struct search *search, struct path *path)
{
    while (search->visited.count < MAX_INSTRUCTIONS && visit(search, path)) {
        if (search->is_from_entry && !search->is_in_call && path->address == search->pc)
            note_arrival(search, &path->state);
        uint64_t address = path->address;
        struct flow flow = symbolic_execute(search->graph->file, address, &path->state);
        struct symbolic_value sp = path->state.registers[REGISTER_SP];
        if (search->is_from_entry && sp.root == REGISTER_SP && !sp.load_count)
            search->is_refuted |= (int64_t)sp.offset > 0;
        path->address = flow.kind == FLOW_JUMP ? flow.target : flow.next;
        switch (flow.kind) {
        case FLOW_BRANCH:
            branch(search, path, flow);
            break;
        case FLOW_CALL:
            if (search->is_from_entry && search->is_in_call && flow.next == search->pc)
                note_arrival(search, &path->state);
            if (!pass_call(search, path, flow))
                return;
            break;
        case FLOW_RETURN:
        case FLOW_IMPORT_JUMP:
            note_return(search, path);
            return;
        case FLOW_COMPUTED_JUMP:
            note_switch(search, path, address);
            return;
        case FLOW_STOP:
            return;
        default:
            break;
        }
    }
}

static bool has_seen_enough(const struct search *search)
{
    return search->is_certain || search->visited.count >= MAX_INSTRUCTIONS ||
           (!search->is_from_entry && search->has_answer &&
            search->visited.count > ENOUGH_INSTRUCTIONS);
}

static bool run(struct search *search, const struct path *start, struct inferred_frame *frame)
{
    for (int pass = 0; pass < MAX_PASSES && (!pass || search->found_unsteady); pass++) {
        search->found_unsteady = search->has_answer = false;
        search->is_certain = search->is_refuted = false;
        search->pending.count = 0;
        if (search->is_from_entry)
            search->switches->count = 0;
        vector_push(&search->pending, *start);
        while (search->pending.count && !has_seen_enough(search)) {
            struct path path = search->pending.items[--search->pending.count];
            follow(search, &path);
        }
        map_deinit(&search->visited);
    }
    map_deinit(&search->unsteady);
    vector_free(&search->pending);
    *frame = search->answer;
    return search->has_answer && !search->found_unsteady &&
           (search->is_certain || !search->is_refuted);
}

static bool run_to_return(struct search search, struct inferred_frame *frame)
{
    const struct elf_file *file = search.graph->file;
    struct path start = {.address = search.pc};
    symbolic_init(&start.state);
    if (search.is_in_call) {
        struct flow call = {.kind = FLOW_CALL,
                            .next = search.pc,
                            .target = host_processor->call_target(file, search.pc),
                            .slot = host_processor->call_slot(file, search.pc)};
        if (!pass_call(&search, &start, call))
            return false;
    }
    return run(&search, &start, frame);
}

/*
 * What only looks like an entry gives itself away: from there, the function returns or rises above
 * its supposed return address, or makes its calls with the stack unaligned.
 */
static bool run_from_entry(const struct search from_pc, struct inferred_frame *frame)
{
    struct search search = from_pc;
    search.is_from_entry = true;
    uint64_t last = search.pc - search.is_in_call;
    int tried = 0;
    for (uint64_t back = 0; back <= LESSER(last, FARTHEST_ENTRY) && tried < MAX_ENTRIES_TRIED;
         back++) {
        if (!symbolic_may_be_entry(search.graph->file, last - back))
            continue;
        struct path start = {.address = last - back};
        symbolic_init(&start.state);
        if (run(&search, &start, frame))
            return true;
        if (search.frame_pointer_height)
            *search.frame_pointer_height = 0;
        if (search.switches->count && !search.is_refuted && !search.found_unsteady &&
            run_to_return(from_pc, frame))
            return true;
        tried++;
    }
    return false;
}

bool infer_frame(struct control_flow *graph, uint64_t pc, bool is_in_call,
                 struct inferred_frame *frame)
{
    AUTO_VECTOR switch_jump_vector switches = {0};
    struct search search = {
        .graph = graph, .pc = pc, .is_in_call = is_in_call, .switches = &switches};
    return run_to_return(search, frame) || run_from_entry(search, frame);
}

uint64_t infer_frame_pointer(struct control_flow *graph, uint64_t pc, bool is_in_call)
{
    AUTO_VECTOR switch_jump_vector switches = {0};
    uint64_t height = 0;
    struct search search = {.graph = graph,
                            .pc = pc,
                            .is_in_call = is_in_call,
                            .switches = &switches,
                            .frame_pointer_height = &height};
    return run_from_entry(search, &(struct inferred_frame){0}) ? height : 0;
}
