#include "cli/help.h"

#include "base/file.h"
#include "cli/messages.h"

enum {
    HELP_COLUMN = 26
};

void describe_options(const struct option_table *tables, const char *dashes, struct buffer *out)
{
    for (; tables->options; tables++) {
        if (tables->heading)
            buffer_printf(out, "\n%s:\n", tables->heading);
        for (const struct option *option = tables->options; option->name; option++) {
            if (!option->help)
                continue;
            size_t start = out->count;
            const char *value = option->value_name;
            buffer_printf(out, "  %s%s", option->name[1] ? dashes : "-", option->name);
            if (value && *value == '[')
                buffer_printf(out, "[=%s", value + 1);
            else if (value)
                buffer_printf(out, "%c%s", option->name[1] ? '=' : ' ', value);
            buffer_printf(out, "%*s%s\n", GREATER(HELP_COLUMN - (int)(out->count - start), 2), "",
                          option->help);
        }
    }
}

int print_help(const struct help *help, const struct option_table *tables)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_string(&text, help->description);
    describe_options(tables, help->has_single_dash ? "-" : "--", &text);
    if (help->notes)
        buffer_printf(&text, "\n%s", help->notes);
    buffer_printf(&text, "\nExamples:\n%s", help->examples);
    return fail_with(EXIT_FAILED, write_output(NULL, buffer_text(&text)));
}
