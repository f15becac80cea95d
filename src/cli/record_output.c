#include "cli/record_output.h"

#include <unistd.h>

#include "base/files_read.h"

/* Paths are compared too, for a file that the command is about to create. */
static bool names_output(const char *word, const char *output)
{
    struct stat named;
    struct stat written;
    if (stat(word, &named) == 0) {
        files_read_add(&named);
        return S_ISREG(named.st_mode) && stat(output, &written) == 0 &&
               is_same_file(&named, &written);
    }
    AUTO_FREE char *named_path = resolve_path(word);
    AUTO_FREE char *written_path = resolve_path(output);
    return strcmp(named_path, written_path) == 0;
}

static struct error *check_words(char *const *command, const char *output)
{
    /* A program's name with no slash is looked up in PATH. */
    for (char *const *word = strchr(*command, '/') ? command : command + 1; *word; word++) {
        const char *value = strchr(*word, '=');
        if (names_output(*word, output) || (value && names_output(value + 1, output)))
            return error_new("will not record to %s: the command names that file; choose another "
                             "name with -o",
                             output);
    }
    return NULL;
}

static struct error *check_streams(const char *output)
{
    static const char *const names[] = {
        [STDIN_FILENO] = "input", [STDOUT_FILENO] = "output", [STDERR_FILENO] = "error"};
    files_read_add_descriptor(STDIN_FILENO);
    struct stat written;
    if (stat(output, &written) != 0 || !S_ISREG(written.st_mode))
        return NULL;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        struct stat status;
        if (fstat(stream, &status) == 0 && is_same_file(&status, &written))
            return error_new("will not record to %s: it is also standard %s; choose another name "
                             "with -o",
                             output, names[stream]);
    }
    return NULL;
}

struct error *record_output_check(const struct record_options *options)
{
    if (!options->output)
        return NULL;
    TRY(check_streams(options->output));
    return options->command ? check_words(options->command, options->output) : NULL;
}
