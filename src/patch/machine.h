/* The processor's part in hooking a module: finding what may be overwritten, and writing thunks. */
#pragma once

#include "base/buffer.h"
#include "patch/functions.h"
#include "patch/rule_fetches.h"
#include "wire/processors.h"

#include PROCESSOR_FILE(instruction, h)

enum code_mark {
    MARK_TARGET = 1 << 0, /* something may jump or return here */
    MARK_PADDING = 1 << 1,
    MARK_TAKEN = 1 << 2, /* by a patch */
};

/* Where a jump covers several instructions, it has a mark for each byte of a module's code. */
struct code_survey {
    struct instruction_reader *reader;
    const struct elf_file *file;
    uint64_t start;
    uint64_t end;
    uint8_t *marks;
};

/* Reads all the code, and notes in each function what that shows of it. */
void code_survey_init(struct code_survey *survey, struct function_list *list,
                      struct instruction_reader *reader);
void code_survey_deinit(struct code_survey *survey);

static inline uint8_t code_marks_at(const struct code_survey *survey, uint64_t address)
{
    return address >= survey->start && address < survey->end
               ? survey->marks[address - survey->start]
               : 0;
}

struct plan_builder {
    const struct elf_file *file;
    struct code_survey *survey;  /* none for Go */
    bool has_floors;             /* in thread-local storage, which only the preloaded library has */
    struct rule_fetches fetches; /* of the next hook, if its site has SITE_HAS_FETCHES */
    VECTOR(struct plan_patch) patches;
    VECTOR(struct plan_fixup) fixups;
    struct buffer thunks;
    thunk_step_vector steps;
    /* A group of patches has to wait while a thread would resume in one of these. */
    VECTOR(struct patch_interior {
        uint64_t start;
        uint64_t end;
        uint32_t group;
    }) interiors;
};

static inline void plan_builder_deinit(struct plan_builder *plan)
{
    vector_free(&plan->patches);
    vector_free(&plan->fixups);
    vector_free(&plan->steps);
    vector_free(&plan->interiors);
    buffer_deinit(&plan->thunks);
}

static inline uint32_t emit_position(const struct plan_builder *plan)
{
    return (uint32_t)plan->thunks.count;
}

/* Appends a word that is to have an address added to it. */
static inline void emit_word(struct plan_builder *plan, enum fixup_kind kind, uint64_t value)
{
    vector_push(&plan->fixups, {.offset = emit_position(plan), .kind = kind});
    buffer_add(&plan->thunks, &value, sizeof value);
}

/* All of a module that its thunks have to be near. */
static inline struct elf_segment extent_to_reach(const struct elf_file *file)
{
    struct elf_segment extent = elf_file_extent(file);
    vector_each (segment, &file->segments)
        if (!THUNKS_MUST_REACH_DATA && segment->executable)
            extent.end = segment->end;
    return extent;
}

/*
 * Adds a thunk and its patch, or returns why it cannot. A `short_jump` takes padding nearby, so try
 * it once the other patches have theirs. A site with no id is for an allocator that is not traced.
 */
const char *machine_hook(struct plan_builder *plan, const struct code_function *function,
                         struct call_site site, bool short_jump);
