#include "cli/options.h"

#include <ctype.h>
#include <strings.h>

#include "base/quantity.h"

struct error *set_flag(const struct option *option, void *field, const char *value)
{
    (void)option;
    static const char *const spellings[] = {"false", "true", "f",   "t", "0",
                                            "1",     "no",   "yes", "n", "y"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (strcasecmp(value, spellings[i]) == 0) {
            *(bool *)field = i % 2;
            return NULL;
        }
    }
    return error_new("\"%s\" is neither true nor false", value);
}

struct error *set_text(const struct option *option, void *field, const char *value)
{
    (void)option;
    *(const char **)field = value;
    return NULL;
}

struct error *set_integer(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_integer(value, INT32_MIN, INT32_MAX, field);
}

struct error *set_real(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_real(value, field);
}

struct error *set_positive_real(const struct option *option, void *field, const char *value)
{
    double number;
    TRY(set_real(option, &number, value));
    if (number <= 0)
        return error_new("it must be above zero");
    *(double *)field = number;
    return NULL;
}

struct error *set_duration(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_duration(value, field);
}

struct error *set_choice(const struct option *option, void *field, const char *value)
{
    const char *const *names = option->data;
    AUTO_BUFFER struct buffer choices = {0};
    for (int i = 0; names[i]; i++) {
        if (strcmp(value, names[i]) == 0) {
            *(int *)field = i;
            return NULL;
        }
        buffer_printf(&choices, "%s%s", i ? ", " : "", names[i]);
    }
    return error_new("\"%s\" is not one of %s", value, buffer_string(&choices));
}

struct error *set_to_choice(const struct option *option, void *field, const char *value)
{
    bool is_chosen;
    TRY(set_flag(option, &is_chosen, value));
    if (is_chosen)
        *(int *)field = *(const int *)option->data;
    return NULL;
}

static struct error *check_exclusive(struct command_line *line, const struct option *option)
{
    vector_each (earlier, &line->choices)
        if ((*earlier)->offset == option->offset && *earlier != option)
            return error_new("it conflicts with -%s", (*earlier)->name);
    vector_push(&line->choices, option);
    return NULL;
}

void command_line_deinit(struct command_line *line)
{
    vector_free(&line->operands);
    vector_free(&line->choices);
}

const struct option *options_find(const struct option_table *tables, struct text name, void **field)
{
    for (; tables->options; tables++) {
        for (const struct option *option = tables->options; option->name; option++) {
            if (text_is(name, option->name)) {
                *field = (char *)tables->target + option->offset;
                return option;
            }
        }
    }
    return NULL;
}

static struct error *refuse_unknown(const struct option_habit *habit, struct text spelled)
{
    for (; habit && habit->word; habit++) {
        size_t length = strlen(habit->word);
        /* As in -F99, and in -ag. */
        if (text_starts_with(spelled, habit->word) &&
            (spelled.length <= length + 1 || isdigit((unsigned char)spelled.start[length]) ||
             spelled.start[length] == 'F'))
            return error_new("unknown option %.*s; %s", TEXT_ARGS(spelled), habit->advice);
    }
    return error_new("unknown option %.*s", TEXT_ARGS(spelled));
}

/* Moves `*next` past the value, if that is a word of its own. */
static struct error *parse_option(const struct option_table *tables, const char *word, char ***next,
                                  struct command_line *line)
{
    const char *start = word + (word[1] == '-' ? 2 : 1);
    struct text name = {start, strcspn(start, "=")};
    struct text spelled = text_between(word, text_end(name));
    if (text_is(name, "help") || text_is(name, "h")) {
        line->wants_help = true;
        return NULL;
    }
    void *field;
    const struct option *option = options_find(tables, name, &field);
    if (!option && line->takes_joined_values && word[1] != '-' &&
        (option = options_find(tables, (struct text){start, 1}, &field)))
        return error_wrap(option->set(option, field, start + 1), "%.2s", word);
    if (!option)
        return refuse_unknown(line->habits, spelled);

    const char *value = "true";
    bool is_optional = option->value_name && option->value_name[0] == '[';
    if (*text_end(name))
        value = text_end(name) + 1;
    else if (is_optional ? **next && isdigit((unsigned char)***next) : option->value_name != NULL)
        value = *(*next)++;
    if (!value)
        return error_new("%.*s needs a value", TEXT_ARGS(spelled));
    struct error *error = option->set(option, field, value);
    if (!error && option->set == set_to_choice && *(int *)field == *(const int *)option->data)
        error = check_exclusive(line, option);
    return error_wrap(error, "%.*s", TEXT_ARGS(spelled));
}

struct error *options_parse(const struct option_table *tables, char **arguments, bool runs_program,
                            struct command_line *line)
{
    for (bool in_options = true; *arguments;) {
        char *word = *arguments++;
        if (in_options && strcmp(word, "--") == 0) {
            in_options = false;
        } else if (in_options && word[0] == '-' && word[1]) {
            TRY(parse_option(tables, word, &arguments, line));
        } else {
            vector_push(&line->operands, word);
            in_options &= !runs_program || line->operands.count <= line->operands_before_program;
        }
    }
    vector_push(&line->operands, NULL);
    line->operands.count--;
    return NULL;
}
