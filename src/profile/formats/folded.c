/* Folded stacks: "root;caller;leaf COUNT" on each line. */
#include <ctype.h>

#include "profile/formats/formats.h"
#include "profile/formats/named_stacks.h"

static void split_line(struct text line, struct text *stack, struct text *count)
{
    *stack = line;
    while (stack->length && !isspace((unsigned char)stack->start[stack->length - 1]))
        stack->length--;
    *count = text_between(text_end(*stack), text_end(line));
    *stack = text_trim(*stack);
}

static bool is_folded(struct lines lines)
{
    struct text stack;
    struct text count;
    split_line(lines.line, &stack, &count);
    for (size_t i = 0; i < stack.length; i++)
        if ((unsigned char)stack.start[i] < '\t')
            return false;
    scan_literal(&count, "-");
    return count.length && isdigit((unsigned char)*count.start) &&
           (stack.length || lines.is_indented);
}

static void add_frame(struct named_stacks *stacks, struct text name)
{
    name = text_trim(name);
    if (!name.length)
        return;
    string_id id = profile_intern_text(stacks->builder.profile, name);
    /* Any other name is as its author wants it, and is not shortened. */
    bool is_mangled = text_starts_with(name, "_Z") || text_starts_with(name, "_R");
    named_stacks_add_frame(stacks,
                           (struct function){.name = id, .system_name = is_mangled ? id : 0}, 0,
                           (struct location){.mapping = NO_MAPPING});
}

static struct error *read_folded(struct profile *profile, struct lines lines)
{
    profile_add_sample_type(profile, "samples", "count");
    AUTO_NAMED_STACKS struct named_stacks stacks = {.builder = {profile}};
    do {
        if (is_comment(lines.line))
            continue;
        struct text stack;
        struct text count;
        int64_t value;
        split_line(lines.line, &stack, &count);
        if (!scan_integer(&count, &value) || count.length)
            return lines_unexpected(&lines,
                                    "a folded stack, a space and a whole number below 2^63");
        for (struct text leaf; text_split_last(stack, ';', &stack, &leaf);)
            add_frame(&stacks, leaf);
        add_frame(&stacks, stack);
        named_stacks_add_sample(&stacks, &value);
    } while (lines_next(&lines));
    return named_stacks_check(&stacks);
}

const struct text_format folded_format = {
    .recognises = is_folded, .read = read_folded, .has_header = false};
