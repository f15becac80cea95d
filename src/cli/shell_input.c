#include "cli/shell_input.h"

#include <editline/readline.h>
#include <locale.h>
#include <unistd.h>

#include "base/text.h"

/* The library's callbacks carry no context. */
static const word_vector *known_commands;
static const word_vector *known_names;
static const word_vector *candidates;

static char *next_completion(const char *prefix, int found_so_far)
{
    static size_t next;
    for (next = found_so_far ? next : 0; next < candidates->count;)
        if (starts_with(candidates->items[next++], prefix))
            return copy_string(candidates->items[next - 1]);
    return NULL;
}

static char **complete(const char *prefix, int start, int end)
{
    (void)end;
    candidates = start ? known_names : known_commands;
    rl_attempted_completion_over = 1;
    char **matches = rl_completion_matches(prefix, next_completion);
    /* An option completes to "name=", and its value follows with no space. */
    rl_completion_append_character =
        matches && text_ends_with(text_of(matches[0]), "=") ? '\0' : ' ';
    return matches;
}

void shell_input_start(const word_vector *commands, const word_vector *names)
{
    known_commands = commands;
    known_names = names;
    setlocale(LC_CTYPE, "");
    rl_readline_name = "dwell";
    rl_attempted_completion_function = complete;
    rl_basic_word_break_characters = " \t=|";
}

char *shell_input_line(void)
{
    char *line = NULL;
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) {
        line = readline("(pprof) ");
        if (line && *line)
            add_history(line);
    } else if (getline(&line, &(size_t){0}, stdin) < 0) {
        free(TAKE(line));
    }
    return line;
}
