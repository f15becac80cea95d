#include "cli/shell.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/files_read.h"
#include "base/scan.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/shell_input.h"

enum {
    DEFAULT_TOP_ROWS = 10,
    KEPT_PAGES = 4, /* each holds a copy of the profile */
};

struct shell {
    const struct profile *profile;
    struct report_request request;
    struct option_table tables[REPORT_OPTION_TABLES + 1];
    struct arena kept; /* the strings that settings point at */
    const struct load_options *load;
    struct web_request web;
    struct shell_page {
        struct site *site;
        struct report_settings settings;
    } pages[KEPT_PAGES];
    size_t opened_pages;
};

static const char *keep(struct shell *shell, struct text text)
{
    return arena_strndup(&shell->kept, text.start, text.length);
}

static struct error *assign(struct shell *shell, const struct option *option, void *field,
                            const char *value)
{
    size_t index;
    if (field == &shell->request.settings.sample_index)
        TRY(profile_find_sample_type(shell->profile, value, &index));
    if (!value && option->value_name)
        return error_new("give a value: %s=%s", option->name, option->value_name);
    return error_wrap(option->set(option, field, value ? value : "true"), "%s", option->name);
}

/* "alloc_space", "mean_delay" or "total_delay". */
static bool choose_sample_type(struct shell *shell, struct text word)
{
    struct report_settings *settings = &shell->request.settings;
    vector_each (type, &shell->profile->sample_types) {
        const char *name = profile_string(shell->profile, type->type);
        struct text rest = word;
        bool is_mean = !text_is(word, name) && scan_literal(&rest, "mean_");
        bool is_total = !text_is(word, name) && scan_literal(&rest, "total_");
        if (text_is(rest, name)) {
            settings->sample_index = name;
            settings->mean = is_mean || (settings->mean && !is_total);
            return true;
        }
    }
    return false;
}

static void add_alternative(struct shell *shell, const char **pattern, struct text more)
{
    *pattern = arena_printf(&shell->kept, "%s%s%.*s", *pattern ? *pattern : "", *pattern ? "|" : "",
                            TEXT_ARGS(more));
}

/* "[COUNT] [-cum] [FOCUS…] [-IGNORE…] [>FILE]", which hold for one report. */
static struct error *read_arguments(struct shell *shell, struct text arguments, bool about_tags,
                                    struct report_request *request)
{
    const char *focus = NULL;
    const char *ignore = NULL;
    for (struct text word; (word = scan_word(&arguments)).length;) {
        struct text number = word;
        int64_t count;
        if (scan_integer(&number, &count) && !number.length) {
            request->settings.node_count = count;
        } else if (scan_literal(&word, ">")) {
            request->output = keep(shell, word.length ? word : scan_word(&arguments));
            if (!*request->output)
                return error_new("a file's name must follow >");
        } else if (text_is(word, "-cum") || text_is(word, "--cum")) {
            request->settings.sort = SORT_CUM;
        } else {
            const char **pattern = scan_literal(&word, "-") ? &ignore : &focus;
            add_alternative(shell, pattern, word);
        }
    }
    struct filters *filters = &request->settings.filters;
    if (focus)
        *(about_tags ? &filters->tag_focus : &filters->focus) = focus;
    if (ignore)
        *(about_tags ? &filters->tag_ignore : &filters->ignore) = ignore;
    return NULL;
}

static struct error *browse(struct shell *shell, struct text arguments, bool lists_source)
{
    struct web_request web = shell->web;
    web.opens_graph = true;
    web.listed = lists_source ? keep(shell, scan_word(&arguments)) : NULL;
    if (web.listed && !*web.listed)
        return error_new("weblist needs a regular expression; \".\" matches every function");
    struct report_request request = shell->request;
    request.output = NULL;
    TRY(read_arguments(shell, arguments, false, &request));
    if (request.output)
        return error_new("the page writes no file; svg and list do");
    struct shell_page *page = &shell->pages[shell->opened_pages++ % KEPT_PAGES];
    site_destroy(TAKE(page->site));
    page->settings = request.settings;
    return open_page(&web, shell->load, &page->settings, &page->site);
}

static struct error *report(struct shell *shell, struct text line)
{
    struct text word = scan_word(&line);
    if (text_is(word, "web") || text_is(word, "weblist"))
        return browse(shell, line, text_is(word, "weblist"));
    struct text digits = {text_end(word), 0};
    while (digits.start > word.start && strchr("0123456789", digits.start[-1]))
        digits = (struct text){digits.start - 1, digits.length + 1};
    const struct report_kind *kind =
        report_kind_named(keep(shell, text_between(word.start, digits.start)));
    void *field;
    if (!kind && options_find(shell->tables, word, &field))
        return error_new("did you mean %.*s=%.*s?", TEXT_ARGS(word), TEXT_ARGS(text_trim(line)));
    if (!kind)
        return error_new("unknown command \"%.*s\"; try help", TEXT_ARGS(word));

    struct report_request request = shell->request;
    if (kind->traits & REPORT_HAS_SUBJECT)
        request.settings.subject = keep(shell, scan_word(&line));
    scan_integer(&digits, &request.settings.node_count);
    TRY(read_arguments(shell, line, kind->write == write_tags, &request));
    if (kind->write == write_top && request.settings.node_count < 0)
        request.settings.node_count = DEFAULT_TOP_ROWS;
    AUTO_PROFILE struct profile copy;
    profile_init_copy(&copy, shell->profile);
    return run_report(kind, &copy, &request, true);
}

static struct error *help(const struct shell *shell, struct text topic)
{
    AUTO_BUFFER struct buffer text = {0};
    void *field;
    const struct option *option = options_find(shell->tables, topic, &field);
    if (option && option->help)
        buffer_printf(&text, "%s: %s\n", option->name, option->help);
    if (!topic.length)
        buffer_add_string(&text,
                          "Commands, which take [COUNT] [-cum] [FOCUS...] [-IGNORE...] [>FILE]:\n");
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (!topic.length || text_is(topic, kind->name))
            buffer_printf(&text, "  %-10s%-14s%s\n", kind->name,
                          kind->traits & REPORT_HAS_SUBJECT ? "REGEX" : "", kind->help);
    if (!topic.length || text_is(topic, "web"))
        buffer_add_string(&text, "  web                     the call graph, in the browser\n");
    if (!topic.length || text_is(topic, "weblist"))
        buffer_add_string(&text,
                          "  weblist   REGEX         the source of those functions, likewise\n");
    if (!topic.length) {
        buffer_add_string(
            &text, "  o, options              show the options, which NAME=VALUE sets\n"
                   "  :                       clear focus, ignore, hide, tagfocus and tagignore\n"
                   "  q, quit, exit           leave\n");
        describe_options(shell->tables, "", &text);
    }
    return text.count ? write_output(NULL, buffer_text(&text))
                      : error_new("there is no help on \"%.*s\"", TEXT_ARGS(topic));
}

static void describe_value(const struct option *option, const void *field, struct buffer *out)
{
    if (option->set == set_flag)
        buffer_add_string(out, *(const bool *)field ? "true" : "false");
    else if (option->set == set_integer)
        buffer_printf(out, "%" PRId64, *(const int64_t *)field);
    else if (option->set == set_real || option->set == set_positive_real)
        buffer_printf(out, "%g", *(const double *)field);
    else if (option->set == set_choice)
        buffer_add_string(out, ((const char *const *)option->data)[*(const int *)field]);
    else if (*(const char *const *)field)
        escape_printable(out, text_of(*(const char *const *)field));
}

static struct error *show_options(const struct shell *shell)
{
    AUTO_BUFFER struct buffer text = {0};
    for (const struct option_table *table = shell->tables; table->options; table++) {
        for (const struct option *option = table->options; option->name; option++) {
            if (option->set == set_to_choice)
                continue;
            buffer_printf(&text, "  %-25s = ", option->name);
            describe_value(option, (const char *)table->target + option->offset, &text);
            buffer_add_char(&text, '\n');
        }
    }
    buffer_add_string(&text, "Sample types:");
    vector_each (type, &shell->profile->sample_types) {
        buffer_add_char(&text, ' ');
        escape_printable(&text, profile_text(shell->profile, type->type));
    }
    buffer_add_char(&text, '\n');
    return write_output(NULL, buffer_text(&text));
}

static struct error *execute(struct shell *shell, struct text line)
{
    struct text name = line;
    struct text value;
    bool has_value = text_split(line, "=", &name, &value);
    void *field;
    const struct option *option = options_find(shell->tables, text_trim(name), &field);
    if (option)
        return assign(shell, option, field, has_value ? keep(shell, text_trim(value)) : NULL);
    if (text_is(line, ":")) {
        struct filters *filters = &shell->request.settings.filters;
        filters->focus = filters->ignore = filters->hide = filters->tag_focus =
            filters->tag_ignore = NULL;
        return NULL;
    }
    if (text_is(line, "o") || text_is(line, "options"))
        return show_options(shell);
    struct text topic = line;
    if (text_is(scan_word(&topic), "help"))
        return help(shell, text_trim(topic));
    return !line.length || choose_sample_type(shell, line) ? NULL : report(shell, line);
}

static void list_completions(struct shell *shell, const struct profile *shown,
                             word_vector *commands, word_vector *names)
{
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        vector_push(commands, kind->name);
    static const char *const others[] = {"help", "options", "quit", "web", "weblist"};
    vector_append(commands, others, COUNT_OF(others));
    for (const struct option_table *table = shell->tables; table->options; table++)
        for (const struct option *option = table->options; option->name; option++)
            vector_push(commands, arena_printf(&shell->kept, "%s%s", option->name,
                                               option->value_name ? "=" : ""));
    vector_each (type, &shown->sample_types) {
        vector_push(commands, keep(shell, profile_text(shown, type->type)));
        vector_push(names, vector_last(commands));
    }
    CLEANUP(map_deinit) struct map seen = {0};
    vector_each (function, &shown->functions)
        if (function->name && !map_insert(&seen, function->name)->number++)
            vector_push(names, keep(shell, profile_text(shown, function->name)));
}

/* A report leaves its copy of the profile with printable names, which completion needs too. */
static struct error *greet(struct shell *shell, word_vector *commands, word_vector *names)
{
    AUTO_PROFILE struct profile copy;
    profile_init_copy(&copy, shell->profile);
    AUTO_BUFFER struct buffer text = {0};
    struct warnings warnings = {0};
    struct error *error = report_summary(&copy, &shell->request.settings, &warnings, &text);
    say_warnings(&warnings);
    TRY(error);
    list_completions(shell, &copy, commands, names);
    buffer_add_string(
        &text, "Entering interactive mode (type \"help\" for commands, \"o\" for options)\n");
    return write_output(NULL, buffer_text(&text));
}

struct error *shell_run(const struct profile *profile, const struct report_request *initial,
                        const struct load_options *load, struct web_request web)
{
    struct shell shell = {.profile = profile, .request = *initial, .load = load, .web = web};
    files_read_add_descriptor(STDIN_FILENO);
    shell.request.settings.compact_labels = true;
    report_option_tables(shell.tables, &shell.request);
    AUTO_VECTOR word_vector commands = {0};
    AUTO_VECTOR word_vector names = {0};
    struct error *error = greet(&shell, &commands, &names);
    shell_input_start(&commands, &names);
    while (!error) {
        AUTO_FREE char *input = shell_input_line();
        struct text line = text_trim(lines_of(text_of(input ? input : "quit")).rest);
        if (text_is(line, "q") || text_is(line, "quit") || text_is(line, "exit"))
            break;
        fail_with(EXIT_FAILED, execute(&shell, line));
    }
    for (size_t i = 0; i < KEPT_PAGES; i++)
        site_destroy(shell.pages[i].site);
    arena_deinit(&shell.kept);
    return error;
}
