/* Command lines. Every option is accepted as -name and --name, with =value or a space. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct option;

/* `field` is at the option's offset in its table's target. A flag given alone has "true". */
typedef struct error *option_setter(const struct option *option, void *field, const char *value);

struct option {
    const char *name;
    /* How help names the value. NULL for a flag; "[N]" for a number that may be left out. */
    const char *value_name;
    option_setter *set;
    size_t offset;
    const char *help; /* NULL for an alias that help leaves out */
    const void *data; /* for the setter */
};

struct option_table {
    const char *heading;
    const struct option *options; /* ends with one that has no name */
    void *target;
};

/* For fields of type bool, const char *, int64_t, double, and int64_t nanoseconds. */
option_setter set_flag;
option_setter set_text;
option_setter set_integer;
option_setter set_real;
option_setter set_positive_real;
option_setter set_duration;
/* For an int field: the index of the value in `data`, a list of names that ends with NULL. */
option_setter set_choice;
/* For a flag that sets an int field to the int at `data`. Two for one field exclude each other. */
option_setter set_to_choice;

/* An option of another tool's, and what to do here instead. A list ends with a zeroed one. */
struct option_habit {
    const char *word;
    const char *advice;
};

struct command_line {
    VECTOR(char *) operands;           /* followed by NULL */
    bool takes_joined_values;          /* set before parsing: -XPUT is -X PUT, as curl has it */
    size_t operands_before_program;    /* likewise */
    const struct option_habit *habits; /* likewise; may be NULL */
    bool wants_help;
    VECTOR(const struct option *) choices;
};

#define AUTO_COMMAND_LINE CLEANUP(command_line_deinit)
void command_line_deinit(struct command_line *line);

/* `tables` ends with one that has no options. With `runs_program`, an operand ends the options. */
struct error *options_parse(const struct option_table *tables, char **arguments, bool runs_program,
                            struct command_line *line);
/* NULL if no table has it. */
const struct option *options_find(const struct option_table *tables, struct text name,
                                  void **field);
