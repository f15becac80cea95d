/* A hook replaces one instruction, so nothing can jump into it, and the survey needs no marks. */
#include "patch/machine.h"
#include "patch/special_functions.h"

enum {
    VARIANT_CONVENTION = 0x80, /* STO_AARCH64_VARIANT_PCS, in a symbol's st_other */
    DEEPEST_CALLEE = 4,
};

#define STRIP_LINK_SIGNATURE 0xd50320ffU /* xpaclri */
#define COPY_OF_LINK 0xaa1e03e0U         /* mov to any register */
#define KEEPS_LONG_VECTORS "it or its caller may keep values in SVE's registers"

static bool is_of_long_vectors(uint32_t word)
{
    return a64_bits(word, 25, 4) == 2;
}

static struct code_function *callee_at(struct function_list *list,
                                       const struct code_function *caller, uint64_t address)
{
    uint64_t target = a64_target(a64_at(&list->file, address), address);
    return target && (target < caller->start || target >= caller->end)
               ? vector_find_range(&list->functions, target)
               : NULL;
}

/* Whether its compiler could see all that it calls, and so knows which registers it spares. */
// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_CALLEE bounds it
static bool is_self_contained(struct function_list *list, const struct code_function *function,
                              int depth)
{
    for (uint64_t at = function->start; at < function->end; at += INSTRUCTION_SIZE) {
        uint32_t word = a64_at(&list->file, at);
        uint64_t target = a64_target(word, at);
        const struct code_function *callee = callee_at(list, function, at);
        if (a64_flow_of(word) == A64_CALLS_BY_REGISTER ||
            (target && target - function->start >= function->end - function->start &&
             (!callee || callee->is_fragment ||
              (depth < DEEPEST_CALLEE && !is_self_contained(list, callee, depth + 1)))))
            return false;
    }
    return true;
}

/*
 * A hook may make a system call, which cuts SVE's registers down to 128 bits. With -fipa-ra, a
 * function that uses them may count on such a callee to leave them alone.
 */
// NOLINTNEXTLINE(misc-no-recursion): each function is refused only once
static void spare_callees(struct function_list *list, const struct code_function *function)
{
    for (uint64_t at = function->start; at < function->end; at += INSTRUCTION_SIZE) {
        struct code_function *callee = callee_at(list, function, at);
        if (callee && !callee->refusal && is_self_contained(list, callee, 0)) {
            callee->refusal = KEEPS_LONG_VECTORS;
            spare_callees(list, callee);
        }
    }
}

static void note_branch(struct function_list *list, struct code_function *function,
                        uint64_t address)
{
    uint32_t word = a64_at(&list->file, address);
    struct code_function *other = callee_at(list, function, address);
    if (!other || other->is_fragment)
        return;
    uint64_t target = a64_target(word, address);
    other->is_branched_to |= a64_flow_of(word) == A64_BRANCHES && target == other->start;
    /* A function jumps into its cold part too, but that lies before it. */
    function->jumps_into_another |=
        target > other->start + JUMP_SIZE && other->start > function->start;
}

static void sweep_function(struct function_list *list, struct code_function *function)
{
    struct cursor code = elf_file_at(&list->file, function->start);
    bool has_branched = false, has_long_vectors = false;
    for (uint64_t at = function->start; at < function->end && !code.failed;
         at += INSTRUCTION_SIZE) {
        uint32_t word = cursor_u32(&code);
        enum a64_flow flow = a64_flow_of(word);
        if (flow == A64_JUMPS || flow == A64_BRANCHES)
            note_branch(list, function, at);
        has_branched |= flow != A64_GOES_ON;
        has_long_vectors |= is_of_long_vectors(word);
        /* As __builtin_return_address does. Shown, it would find a stub's address there. */
        if (!function->refusal &&
            (word == STRIP_LINK_SIGNATURE || (!has_branched && (word & ~0x1fU) == COPY_OF_LINK))) {
            function->role = ROLE_READS_RETURN_ADDRESS;
            function->refusal = READS_RETURN_ADDRESS;
        }
    }
    if (!has_long_vectors)
        return;
    spare_callees(list, function);
    /* Without a symbol, nothing says whether it takes or returns such vectors. */
    if (!function->symbol)
        function->refusal = function->refusal ?: KEEPS_LONG_VECTORS;
}

void code_survey_init(struct code_survey *survey, struct function_list *list,
                      struct instruction_reader *reader)
{
    *survey = (struct code_survey){.reader = reader, .file = &list->file};
    vector_each (function, &list->functions)
        sweep_function(list, function);
    elf_each (entry, list->file.elf, ELF_SYMBOLS) {
        struct code_function *function =
            entry.symbol.st_other & VARIANT_CONVENTION
                ? vector_find_range(&list->functions, entry.symbol.st_value)
                : NULL;
        if (function && !function->refusal) {
            function->refusal = KEEPS_LONG_VECTORS;
            spare_callees(list, function);
        }
    }
}

void code_survey_deinit(struct code_survey *survey)
{
    (void)survey;
}
