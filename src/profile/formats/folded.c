/*
 * Folded stacks: "root;caller;leaf COUNT" on each line. A count may have decimals. difffolded puts
 * two counts on each line, of a base and of the profile that is compared with it.
 */
#include <ctype.h>

#include "profile/formats/formats.h"
#include "profile/formats/named_stacks.h"
#include "profile/tags.h"
#include "profile/units.h"

/* What has to be known of all the lines before any is read. */
struct layout {
    bool has_base;
    bool has_decimals;
};

/* Takes the last word off the line. */
static struct text take_count(struct text *line)
{
    struct text stack = *line;
    while (stack.length && !isspace((unsigned char)stack.start[stack.length - 1]))
        stack.length--;
    struct text count = text_between(text_end(stack), text_end(*line));
    *line = text_trim(stack);
    return count;
}

static bool read_count(struct text count, bool in_millionths, int64_t *value)
{
    bool is_negative = text_starts_with(count, "-");
    if (!scan_integer(&count, value))
        return false;
    if (!in_millionths)
        return !count.length;
    int64_t fraction = 0;
    if (count.length && !scan_literal(&count, "."))
        return false;
    /* One digit more than is kept, to round by. */
    for (int64_t i = 0, place = MILLION; (size_t)i < count.length; i++, place /= 10) {
        if (!isdigit((unsigned char)count.start[i]))
            return false;
        fraction += (count.start[i] - '0') * place;
    }
    fraction = (fraction + 5) / 10;
    return !__builtin_mul_overflow(*value, MILLION, value) &&
           !__builtin_add_overflow(*value, is_negative ? -fraction : fraction, value);
}

static bool is_folded(struct lines lines)
{
    struct text stack = lines.line;
    struct text count = take_count(&stack);
    for (size_t i = 0; i < stack.length; i++)
        if ((unsigned char)stack.start[i] < '\t')
            return false;
    scan_literal(&count, "-");
    return count.length && isdigit((unsigned char)*count.start) && (stack.length || lines.indent);
}

static bool has_point(struct text count)
{
    return memchr(count.start, '.', count.length);
}

static struct layout find_layout(struct lines lines)
{
    struct layout layout = {.has_base = true};
    bool base_has_decimals = false;
    CLEANUP(map_deinit) struct map seen = {0};
    do {
        if (is_comment(lines.line))
            continue;
        struct text stack = lines.line;
        layout.has_decimals |= has_point(take_count(&stack));
        if (!layout.has_base)
            continue;
        struct text count = take_count(&stack);
        base_has_decimals |= has_point(count);
        /* difffolded has each stack once, so in "step 1 30" and "step 2 50" the names differ. */
        layout.has_base = stack.length && read_count(count, has_point(count), &(int64_t){0}) &&
                          !map_insert(&seen, hash_bytes(stack.start, stack.length))->number++;
    } while (lines_next(&lines));
    layout.has_decimals |= layout.has_base && base_has_decimals;
    return layout;
}

/* Words and a number, unlike any stack that follows: "Profile of build 1234". */
static bool may_be_title(struct lines lines)
{
    struct text words = lines.line;
    take_count(&words);
    if (!text_contains(words, " ") && !text_ends_with(words, ":"))
        return false;
    for (size_t i = 0; i < words.length; i++)
        if (strchr(";([<#", words.start[i]))
            return false;
    bool has_stacks = false;
    while (lines_next(&lines)) {
        struct text root = lines.line, callees;
        take_count(&root);
        has_stacks |= text_split(root, ";", &root, &callees);
        if (text_equal(root, words))
            return false;
    }
    return has_stacks;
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

static void add_stack(struct named_stacks *stacks, struct text stack, int64_t value)
{
    for (struct text leaf; text_split_last(stack, ';', &stack, &leaf);)
        add_frame(stacks, leaf);
    add_frame(stacks, stack);
    named_stacks_add_sample(stacks, &value);
}

static struct error *read_folded(struct profile *profile, struct lines lines)
{
    struct layout layout = find_layout(lines);
    if (!layout.has_base && may_be_title(lines))
        return error_new("line %zu could be a title or a stack: put `#` before a title, or `;` "
                         "after a stack's name",
                         lines.number);
    profile_add_sample_type(profile, "samples", layout.has_decimals ? MILLIONTHS : "count");
    AUTO_NAMED_STACKS struct named_stacks stacks = {.builder = {profile}};
    do {
        if (is_comment(lines.line))
            continue;
        struct text stack = lines.line;
        int64_t value, base = 0;
        if (!read_count(take_count(&stack), layout.has_decimals, &value) ||
            (layout.has_base && !read_count(take_count(&stack), layout.has_decimals, &base)))
            return lines_unexpected(
                &lines, layout.has_decimals ? "a folded stack, a space and a number below 2^43"
                                            : "a folded stack, a space and a number below 2^63");
        add_stack(&stacks, stack, value);
        if (base) {
            named_stacks_add_label(&stacks, DIFF_BASE_KEY, TEXT("true"));
            add_stack(&stacks, stack, (int64_t) - (uint64_t)base);
        }
    } while (lines_next(&lines));
    return named_stacks_check(&stacks);
}

const struct text_format folded_format = {
    .recognises = is_folded, .read = read_folded, .has_header = false};
