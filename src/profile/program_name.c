/*
 * The name is the last part of argv[0], unless that has white space. It may then be a path, such as
 * "/opt/my shop/server", or a title that a running process wrote over its arguments, such as
 * "nginx: master process nginx -c /etc/secret". The text cannot tell which. So its last part is
 * used only if a recorded process or binary has that name, and otherwise its first word.
 */
#include "profile/program_name.h"

#include "base/buffer.h"

#define WHITE_SPACE " \t\n\v\f\r"

/* Undoes escape_shell_word. */
static char *first_shell_word(const char *command)
{
    struct buffer word = {0};
    for (bool is_quoted = false; *command && (is_quoted || *command != ' '); command++) {
        if (*command == '\'')
            is_quoted = !is_quoted;
        else if (*command == '\\' && !is_quoted && command[1])
            buffer_add_char(&word, *++command);
        else
            buffer_add_char(&word, *command);
    }
    return buffer_release(&word);
}

static bool names_a_program(const struct chunk *chunk, const char *name)
{
    vector_each (thread, &chunk->threads)
        if (strcmp(string_table_get(&chunk->strings, thread->process_name), name) == 0)
            return true;
    vector_each (metrics, &chunk->metrics)
        if (strcmp(string_table_get(&chunk->strings, metrics->process_name), name) == 0)
            return true;
    vector_each (module, &chunk->modules)
        if (strcmp(path_base(string_table_get(&chunk->strings, module->path)), name) == 0)
            return true;
    return false;
}

void program_name_update(struct program_name *name, const struct chunk *chunk)
{
    if (name->is_settled)
        return;
    AUTO_FREE char *word = first_shell_word(string_table_get(&chunk->strings, chunk->info.command));
    name->is_settled = !strpbrk(word, WHITE_SPACE) ||
                       (*path_base(word) && names_a_program(chunk, path_base(word)));
    if (!name->is_settled) {
        size_t length = strcspn(word, WHITE_SPACE);
        word[length - (length && word[length - 1] == ':')] = '\0';
    }
    free(name->text);
    name->text = copy_string(path_base(word));
}

void program_name_deinit(struct program_name *name)
{
    free(name->text);
}
