#include "runtime/injected/go_values.h"

#include "runtime/calls/fetch.h"
#include "runtime/calls/shadow.h"
#include "runtime/calls/values.h"

enum {
    PEEK_ROOM = 1 + MAX_CAPTURED_STRING
};

static char *put_peek(char *at, uint64_t address)
{
    *at = (char)(address ? machine_read_safely(at + 1, address, MAX_CAPTURED_STRING) : 0);
    return at + 1 + *at;
}

static char *put_interface(char *at, const uint64_t *words)
{
    char *value = put_peek(at, words[0]);
    at = put_peek(value, words[0] ? words[1] : 0);
    uint64_t message = 0;
    if (*value >= (char)sizeof message)
        machine_copy(&message, value + 1, sizeof message);
    return put_peek(at, message);
}

char *go_values_fetch(const struct go_frame *frame, const struct go_site *site, char *results)
{
    uint64_t words[GO_ARGUMENT_REGISTERS];
    words[0] = frame->first_register;
    for (size_t i = 1; i < GO_ARGUMENT_REGISTERS; i++)
        words[i] = frame->other_registers[i - 1];
    return fetches_run(fetches_before(site), words, results);
}

void go_values_write(const struct go_frame *frame, const struct go_site *site, bool with_callers)
{
    struct {
        struct go_capture values;
        char peeks[2 * GO_WORDS * PEEK_ROOM];
    } captured;
    char *end = (char *)&captured;
    _Static_assert(sizeof captured >= MAX_FETCH_RESULTS, "it has the results of fetches too");
    if (site->call.flags & SITE_HAS_FETCHES) {
        end = go_values_fetch(frame, site, end);
    } else if (site->call.flags & (SITE_HAS_ARGUMENTS | SITE_HAS_RESULT)) {
        uint64_t *words = captured.values.words;
        machine_read_floats(shadow_saved_state(), captured.values.floats, GO_FLOAT_REGISTERS, 1);
        words[0] = frame->first_register;
        machine_copy(words + 1, frame->other_registers, sizeof frame->other_registers);
        for (size_t i = 0; i < GO_STACK_WORDS; i++)
            words[GO_ARGUMENT_REGISTERS + i] =
                i < site->call.stack_words ? frame->stack_arguments[i] : 0;
        end = captured.peeks;
        for (size_t i = 0; i < GO_WORDS; i++)
            if (site->call.strings >> i & 1)
                end = put_peek(end, words[i]);
        for (size_t i = 0; i + 1 < GO_WORDS; i++)
            if (site->interfaces >> i & 1)
                end = put_interface(end, words + i);
    }
    const uint64_t callers[REGISTER_COUNT] = {
        [REGISTER_FP] = frame->frame_pointer,
        [REGISTER_SP] = (uintptr_t)frame->stack_arguments - GO_ARGUMENTS_OFFSET,
        [REGISTER_PC] = frame->return_address,
    };
    if (end != (char *)&captured || with_callers)
        values_write(&captured, end, with_callers ? callers : NULL);
}
