#include "runtime/calls/values.h"

#include "runtime/calls/fetch.h"
#include "runtime/calls/shadow.h"
#include "runtime/core/event_writer.h"
#include "runtime/core/stack_copy.h"

enum {
    WORDS = ARGUMENT_REGISTERS + MAX_STACK_WORDS,
    STRING_ROOM = 2 + MAX_CAPTURED_STRING
};

static char *put_string(char *at, uint64_t address)
{
    size_t readable = address ? machine_read_safely(at + 1, address, MAX_CAPTURED_STRING + 1) : 0;
    size_t length = 0;
    while (length < readable && at[1 + length])
        length++;
    *at = (char)(length < readable || length == STRING_GOES_ON ? length : STRING_UNREADABLE);
    if (*at == (char)STRING_UNREADABLE)
        return at + 1;
    return at + 1 + (length < MAX_CAPTURED_STRING ? length : MAX_CAPTURED_STRING);
}

void hook_place_send(struct ring_writer *writer, enum wire_kind kind, uint64_t key,
                     uint64_t address)
{
    struct wire_hook_place *record = ring_writer_reserve(writer, sizeof *record, DROP_WHEN_FULL);
    if (!record)
        return;
    record->key = key;
    record->address = address;
    ring_writer_commit(writer, kind, sizeof *record);
}

/* Returns the order of its record, or 0. */
static uint64_t send_callers(const uint64_t *registers)
{
    struct wire_callers *record = stack_copy_reserve(
        &shadow.callers, event_settings.waits_when_full ? WAIT_WHEN_FULL : DROP_WHEN_FULL,
        registers[REGISTER_SP], sizeof *record);
    if (!record)
        return 0;
    machine_copy(record->stack.registers, registers, sizeof record->stack.registers);
    return ring_writer_commit(&shadow.callers, WIRE_CALLERS,
                              sizeof *record + stack_copy_fill(&record->stack));
}

void values_write(const void *start, const char *end, const uint64_t *registers)
{
    uint64_t callers = registers ? send_callers(registers) : 0;
    if (shadow_is_in_step())
        event_write(&(struct event){.kind = EVENT_VALUES,
                                    .operands[OPERAND_NUMBER] = callers,
                                    .text = start,
                                    .text_length = (size_t)(end - (const char *)start)});
}

void values_write_arguments(const struct stub_frame *frame, const struct call_site *site,
                            const uint64_t *registers)
{
    if (site->flags & SITE_HAS_FETCHES) {
        char results[MAX_FETCH_RESULTS];
        values_write(results, fetches_run(fetches_before(site), frame->arguments, results),
                     registers);
        return;
    }
    struct {
        struct captured_arguments values;
        char strings[WORDS * STRING_ROOM];
    } captured;
    uint64_t *words = captured.values.words;
    char *end = (char *)&captured;
    if (site->flags & SITE_HAS_ARGUMENTS) {
        size_t count = ARGUMENT_REGISTERS + site->stack_words;
        machine_read_floats(shadow_saved_state(), captured.values.floats, FLOAT_REGISTERS,
                            WORDS_PER_FLOAT);
        for (size_t i = 0; i < count; i++)
            words[i] = i < ARGUMENT_REGISTERS ? frame->arguments[i]
                                              : frame->stack_arguments[i - ARGUMENT_REGISTERS];
        end = (char *)(words + count);
        for (size_t i = 0; i < count; i++)
            if (site->strings >> i & 1)
                end = put_string(end, words[i]);
    }
    if (site->flags & SITE_HAS_ARGUMENTS || registers)
        values_write(&captured, end, registers);
}

void values_write_result(const struct stub_frame *frame, uint32_t site_flags)
{
    if (!(site_flags & SITE_HAS_RESULT))
        return;
    struct {
        struct captured_result value;
        char string[STRING_ROOM];
    } captured;
    captured.value.word = frame->result;
    machine_read_result(shadow_saved_state(), &captured.value);
    values_write(&captured,
                 site_flags & SITE_RETURNS_STRING ? put_string(captured.string, frame->result)
                                                  : captured.string,
                 NULL);
}
