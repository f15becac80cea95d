#include "capture/collect/guard_plan.h"

#include "processor/processor.h"
#include "unwind/control_flow.h"
#include "unwind/walk.h"

enum {
    /* With more, they cannot nearly all be in the stack or guarded. It bounds the searches. */
    MAX_WAYS = 256
};

/* An entrance of a function, or of code that jumps on to it and so shares its return address. */
struct way {
    uint64_t function;
    const struct entrance *entrance;
};

struct function_part {
    uint64_t function;
    uint64_t start;
};

/* The functions from the first frame up to some other, and the ways into them. */
struct climb {
    struct module *module;
    const struct entrances *entrances;
    VECTOR(struct function_part) parts;
    VECTOR(struct way) ways;
    struct map functions;
    struct map calls; /* the return addresses that the stack has for them */
    bool met_left_over;
};

struct address_range function_of_frame(struct code_frame frame)
{
    if (!frame.module || !frame.module->readable)
        return (struct address_range){0};
    return rule_table_function(&frame.module->rules, frame.address);
}

/* A frame's address is its program counter or the byte before, and a bias is whole pages. */
static uint64_t bias_of(const struct outer_frame *frame)
{
    return (frame->extent.pc - frame->code.address) & ~UINT64_C(1);
}

static bool is_by_stack_pointer(const struct unwind_rule *rule)
{
    return rule->kind == RULE_NATIVE && rule->frame_address.kind == PLACE_RELATIVE &&
           rule->frame_address.base == REGISTER_SP;
}

/* If not, it is a cold part, which starts with its function's frame already made. */
static bool starts_with_call(struct module *module, uint64_t start)
{
    const struct unwind_rule *rule = rule_table_get(&module->rules, start);
    return is_by_stack_pointer(rule) && rule->frame_address.offset == CALL_PUSH_SIZE;
}

static bool has_fixed_size(const struct climb *climb, struct code_frame frame, uint64_t function)
{
    return is_by_stack_pointer(rule_table_get(&climb->module->rules, frame.address)) ||
           (starts_with_call(climb->module, function) &&
            !map_find(&climb->entrances->resizing, function));
}

/* Where the frame's caller calls directly, or 0. */
static uint64_t target_of_call_to(const struct outer_frame *frame)
{
    struct code_frame caller = frame[1].code;
    uint64_t target = host_processor->call_target(&caller.module->file, caller.address + 1);
    /* The end of an indirect call can look like a direct one, but not to an address in the file. */
    return target && !elf_file_at(&caller.module->file, target).failed ? target : 0;
}

/* Frames that have returned stay in memory, where a later call can join them to other callers. */
static bool is_left_over(const struct outer_frame *frame, uint64_t function)
{
    struct module *module = frame[1].code.module;
    if (!module || module->is_preloaded)
        return false;
    uint64_t target = target_of_call_to(frame);
    bool is_local = module == frame->code.module;
    return target && !(is_local && target == function) &&
           control_flow_reaches(module->rules.control_flow, target,
                                is_local ? frame->code.address : UINT64_MAX) == CERTAINLY_NOT;
}

static bool is_part(const struct climb *climb, uint64_t function, uint64_t start)
{
    vector_each (part, &climb->parts)
        if (part->function == function && part->start == start)
            return true;
    return false;
}

static bool is_from_cold_part(struct module *module, const struct entrance *entrance)
{
    return entrance->kind == ENTRANCE_JUMP && !entrance->is_to_start && entrance->source &&
           !starts_with_call(module, entrance->source);
}

/* False if some of the ways into it are unknown. */
static bool add_part(struct climb *climb, uint64_t function, uint64_t start)
{
    if (is_part(climb, function, start))
        return true;
    if (climb->parts.count == MAX_WAYS)
        return false;
    vector_push(&climb->parts, {.function = function, .start = start});
    entrances_each (entrance, climb->entrances, start) {
        if (entrance->kind == ENTRANCE_POINTER) {
            /* A cold part's address is in its function's jump table. */
            if (starts_with_call(climb->module, start))
                return false;
        } else if (is_from_cold_part(climb->module, entrance)) {
            if (!add_part(climb, function, entrance->source))
                return false;
        } else if (climb->ways.count == MAX_WAYS) {
            return false;
        } else {
            vector_push(&climb->ways, {.function = function, .entrance = entrance});
        }
    }
    return true;
}

static bool jumps_to(const struct climb *climb, uint64_t source, uint64_t function)
{
    vector_each (way, &climb->ways)
        if (way->function == function && way->entrance->kind == ENTRANCE_JUMP &&
            way->entrance->source == source)
            return true;
    return false;
}

static uint64_t return_address_of(const struct entrance *entrance)
{
    return entrance->kind == ENTRANCE_CALL ? entrance->site + entrance->length : 0;
}

/* Takes in the frame and the call that made it. False if guards cannot vouch for that call. */
static bool climb_past(struct climb *climb, const struct outer_frame *frame, uint64_t function)
{
    uint64_t return_address = frame[1].code.address + 1;
    if (frame[1].code.module != climb->module || bias_of(frame + 1) != bias_of(frame) ||
        !add_part(climb, function, function))
        return false;
    uint64_t called = target_of_call_to(frame);
    if (called != function && jumps_to(climb, called, function) &&
        (!called || !add_part(climb, function, called)))
        return false;
    map_insert(&climb->functions, function);
    map_insert(&climb->calls, return_address);
    vector_each (way, &climb->ways)
        if (way->function == function && return_address_of(way->entrance) == return_address)
            return true;
    return false;
}

static bool add_guard(struct guard_plan *plan, uint64_t address, const struct map *avoided)
{
    for (size_t i = plan->guards_entry; i < plan->guard_count; i++)
        if (plan->guards[i] == address)
            return true;
    if (plan->guard_count == BREAKPOINTS_PER_THREAD || map_find(avoided, address))
        return false;
    plan->guards[plan->guard_count++] = address;
    return true;
}

/* Only the program's entry point takes its address, to give it to libc. */
static bool is_main(const struct climb *climb, const struct outer_frame *frame, uint64_t function)
{
    size_t count = 0;
    entrances_each (entrance, climb->entrances, function) {
        if (is_from_cold_part(climb->module, entrance))
            continue;
        if (entrance->kind != ENTRANCE_POINTER || !entrance->source ||
            entrance->source != climb->module->file.header.e_entry)
            return false;
        count++;
    }
    return count && !target_of_call_to(frame);
}

/* Assembly may have several entry points under one unwind entry. */
static bool is_entered_only_at_start(const struct climb *climb, uint64_t function)
{
    entrances_each (entrance, climb->entrances, function)
        if (!entrance->is_to_start && !is_from_cold_part(climb->module, entrance))
            return false;
    return true;
}

/* Begins a plan. The climb has entrances only if they are those of the frame's module. */
static bool guard_anchor(struct guard_plan *plan, const struct climb *climb,
                         const struct guard_request *request, size_t anchor)
{
    const struct outer_frame *frame = &request->stack->frames.items[anchor];
    *plan = (struct guard_plan){.first = anchor,
                                .anchor = anchor,
                                .module = frame->code.module,
                                .function = function_of_frame(frame->code),
                                .is_placed = true};
    uint64_t function = plan->function.start;
    if (!function || !starts_with_call(frame->code.module, function))
        return false;
    bool knows_entrances = climb->entrances && frame->code.module == climb->module;
    if (knows_entrances && is_main(climb, frame, function))
        return true;
    plan->guards_entry = true;
    return add_guard(plan, bias_of(frame) + function, request->avoided) &&
           (!knows_entrances || is_entered_only_at_start(climb, function));
}

static size_t count_frames(const struct outer_stack *stack, struct code_frame in_function)
{
    struct address_range bounds = function_of_frame(in_function);
    size_t count = 0;
    vector_each (frame, &stack->frames)
        count += frame->code.module == in_function.module && frame->code.address >= bounds.start &&
                 frame->code.address < bounds.end;
    return count;
}

/* A function that is not on the stack has to be called before it can take the entrance. */
static bool guard_side_entrance(struct guard_plan *plan, const struct climb *climb,
                                const struct guard_request *request, const struct entrance *side)
{
    uint64_t bias = bias_of(&request->stack->frames.items[plan->anchor]);
    if (!map_find(request->avoided, bias + side->site))
        return add_guard(plan, bias + side->site, request->avoided);
    struct code_frame source = {.module = climb->module, .address = side->site};
    if (!side->source || count_frames(request->stack, source))
        return false;
    size_t calls = 0;
    entrances_each (entrance, climb->entrances, side->source) {
        if (entrance->kind != ENTRANCE_CALL ||
            !add_guard(plan, bias + entrance->site, request->avoided))
            return false;
        calls++;
    }
    return calls;
}

/* For an anchor just above what has been climbed. */
static bool plan_below(struct guard_plan *plan, const struct climb *climb,
                       const struct guard_request *request, size_t anchor, uint64_t function)
{
    const struct outer_frame *frame = &request->stack->frames.items[anchor];
    if (map_find(&climb->functions, function) || !guard_anchor(plan, climb, request, anchor))
        return false;
    size_t unguarded = 0;
    vector_each (way, &climb->ways) {
        const struct entrance *entrance = way->entrance;
        if (entrance->kind == ENTRANCE_JUMP && is_part(climb, way->function, entrance->source))
            continue;
        if (map_find(&climb->calls, return_address_of(entrance)))
            unguarded++;
        else if (!guard_side_entrance(plan, climb, request, entrance))
            return false;
    }
    size_t recursions = unguarded - climb->functions.count;
    size_t unknowns = recursions + !has_fixed_size(climb, frame->code, function);
    plan->first = request->last_sampled;
    plan->is_placed = !unknowns;
    return plan->is_placed || (unknowns == 1 && count_frames(request->stack, frame->code) == 1);
}

static bool plan_beyond_sample(struct guard_plan *best, struct climb *climb,
                               const struct guard_request *request)
{
    const struct outer_frame *frames = request->stack->frames.items;
    bool has_plan = false;
    for (size_t i = request->last_sampled; i + 1 < request->stack->frames.count; i++) {
        const struct outer_frame *frame = &frames[i];
        bool is_first = i == request->last_sampled;
        bool repeats = i > request->last_sampled + 1 && frame[-1].extent.pc == frame->extent.pc &&
                       frame[1].extent.pc == frame->extent.pc;
        if (repeats)
            continue;
        uint64_t function = function_of_frame(frame->code).start;
        climb->met_left_over = is_left_over(frame, function);
        if (!function || climb->met_left_over)
            break;
        struct guard_plan plan;
        if (!is_first && plan_below(&plan, climb, request, i, function)) {
            *best = plan;
            has_plan = true;
        }
        if ((!is_first && !has_fixed_size(climb, frame->code, function)) ||
            !climb_past(climb, frame, function))
            break;
    }
    return has_plan;
}

static bool plan_within_sample(struct guard_plan *plan, const struct climb *climb,
                               const struct guard_request *request)
{
    const struct outer_frame *last = &request->stack->frames.items[request->last_sampled];
    if (is_left_over(last, function_of_frame(last->code).start))
        return false;
    const struct outer_frame *frames = request->stack->frames.items;
    for (size_t i = request->last_sampled + 1; i--;) {
        bool repeats = &frames[i] < last && frames[i].extent.pc == frames[i + 1].extent.pc;
        if (!repeats && guard_anchor(plan, climb, request, i))
            return true;
    }
    return false;
}

bool guard_plan_make(struct guard_plan *plan, const struct guard_request *request)
{
    if (request->last_sampled + 1 >= request->stack->frames.count)
        return false;
    struct climb climb = {.module = request->stack->frames.items[request->last_sampled].code.module,
                          .entrances = request->entrances};
    /* A hook moves a function's first instructions, which may hold a call, to its thunk. */
    bool may_climb = climb.entrances && !climb.module->thunks.steps.count;
    bool has_plan = (may_climb && plan_beyond_sample(plan, &climb, request)) ||
                    plan_within_sample(plan, &climb, request);
    vector_free(&climb.parts);
    vector_free(&climb.ways);
    map_deinit(&climb.functions);
    map_deinit(&climb.calls);
    return has_plan && !climb.met_left_over;
}
