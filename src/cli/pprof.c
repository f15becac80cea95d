#include <malloc.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/files_read.h"
#include "cli/commands.h"
#include "cli/default_recording.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/report_options.h"
#include "cli/shell.h"
#include "cli/web.h"
#include "recording/destination.h"

struct pprof_options {
    const struct report_kind *kind;
    struct report_request report;
    struct load_options load;
    source_vector diff_bases;
    struct web_request web;
};

static struct error *set_report(const struct option *option, void *field, const char *value)
{
    struct pprof_options *request = field;
    const struct report_kind *kind = option->data;
    bool is_chosen = true;
    if (kind->traits & REPORT_HAS_SUBJECT)
        request->report.settings.subject = value;
    else
        TRY(set_flag(option, &is_chosen, value));
    if (!is_chosen)
        return NULL;
    if (request->kind && request->kind != kind &&
        (request->kind->write != write_top || kind->write != write_top))
        return error_new("choose one report: there is already -%s", request->kind->name);
    request->kind = kind;
    return NULL;
}

static struct error *add_source(const struct option *option, void *field, const char *value)
{
    (void)option;
    if (*value)
        vector_push((source_vector *)field, value);
    return NULL;
}

static struct error *set_symbolize(const struct option *option, void *field, const char *value)
{
    struct load_options *load = field;
    AUTO_FREE char *modes = copy_string(value);
    for (char *rest = modes, *mode; (mode = strsep(&rest, ":"));) {
        if (strcasecmp(mode, "none") == 0 || strcasecmp(mode, "no") == 0)
            load->no_symbols = true;
        else if (strcasecmp(mode, "fastlocal") == 0)
            load->symbolize.names_only = true;
        else if (strcasecmp(mode, "force") == 0)
            load->symbolize.force = true;
        else if (strcasecmp(mode, "remote") == 0)
            return error_new(
                "\"remote\" is not supported: give the binary, or set PPROF_BINARY_PATH");
        else if (starts_with(mode, "demangle="))
            TRY(set_choice(option, &load->demangle, mode + strlen("demangle=")));
        else if (*mode && strcasecmp(mode, "local") != 0)
            return error_new("\"%s\" is not one of none, local, fastlocal, force, demangle=STYLE",
                             mode);
    }
    return NULL;
}

static struct error *set_moment(const struct option *option, void *field, const char *value)
{
    struct heap_moment *moment = field;
    moment->kind = strcmp(value, "peak") == 0  ? AT_PEAK
                   : strcmp(value, "end") == 0 ? AT_WINDOW_END
                                               : AT_TIME;
    return moment->kind == AT_TIME
               ? error_append(set_duration(option, &moment->time_ns, value), ", nor peak or end")
               : NULL;
}

static struct error *refuse(const struct option *option, void *field, const char *value)
{
    (void)field;
    (void)value;
    return error_new("this option of pprof's is not supported; %s", (const char *)option->data);
}

#define LOAD(name) offsetof(struct pprof_options, load.name)
#define SAMPLE_TYPE(flag, type, text) \
    { \
        .name = (flag), .set = set_sample_type, \
        .offset = offsetof(struct pprof_options, report.settings), .help = (text), .data = (type) \
    }
#define REFUSED(flag, advice) \
    { \
        .name = (flag), .set = refuse, .data = (advice) \
    }

static const struct option source_options[] = {
    {.name = "runtime",
     .set = set_flag,
     .offset = LOAD(parse.keep_runtime),
     .help = "hide no frames of a runtime or an allocator"},
    {.name = "base",
     .value_name = "SOURCE",
     .set = add_source,
     .offset = LOAD(bases),
     .help = "subtract this profile"},
    {.name = "diff_base",
     .value_name = "SOURCE",
     .set = add_source,
     .offset = offsetof(struct pprof_options, diff_bases),
     .help = "likewise, and give percentages of it"},
    {.name = "normalize",
     .set = set_flag,
     .offset = LOAD(normalize),
     .help = "first scale the profile to the base's total"},
    {.name = "from",
     .value_name = "TIME",
     .set = set_duration,
     .offset = LOAD(parse.window.from_ns),
     .help = "use a recording from this time on"},
    {.name = "to",
     .value_name = "TIME",
     .set = set_duration,
     .offset = LOAD(parse.window.to_ns),
     .help = "use a recording up to this time"},
    {.name = "at",
     .value_name = "MOMENT",
     .set = set_moment,
     .offset = LOAD(parse.in_use_at),
     .help = "memory in use at the end (default), the peak, or a time"},
    {.name = "seconds",
     .value_name = "N",
     .set = set_integer,
     .offset = LOAD(fetch.seconds),
     .help = "have a server profile itself for N seconds"},
    {.name = "timeout",
     .value_name = "N",
     .set = set_integer,
     .offset = LOAD(fetch.timeout),
     .help = "give up on a server after N seconds"},
    {.name = "tls_ca",
     .value_name = "FILE",
     .set = set_text,
     .offset = LOAD(fetch.tls_ca),
     .help = "the certificates to trust"},
    {.name = "tls_cert",
     .value_name = "FILE",
     .set = set_text,
     .offset = LOAD(fetch.tls_cert),
     .help = "a client certificate"},
    {.name = "tls_key",
     .value_name = "FILE",
     .set = set_text,
     .offset = LOAD(fetch.tls_key),
     .help = "its key"},
    {.name = "symbolize",
     .value_name = "MODE:...",
     .set = set_symbolize,
     .offset = offsetof(struct pprof_options, load),
     .help = "none, local, fastlocal, force, demangle=templates|full|none",
     .data = (const char *const[]){"default", "templates", "full", "none", NULL}},
    {.name = "buildid",
     .value_name = "ID",
     .set = set_text,
     .offset = LOAD(build_id),
     .help = "the program's build id, if the profile has none"},
    {.name = "add_comment",
     .value_name = "TEXT",
     .set = set_text,
     .offset = LOAD(comment),
     .help = "add a comment to the profile"},
    /* Not among the shell's options, where "o" is a command. */
    {.name = "o",
     .value_name = "FILE",
     .set = set_text,
     .offset = offsetof(struct pprof_options, report.output)},
    SAMPLE_TYPE("inuse_space", "inuse_space",
                "short for -sample_index=inuse_space; likewise for other types"),
    SAMPLE_TYPE("inuse_objects", "inuse_objects", NULL),
    SAMPLE_TYPE("alloc_space", "alloc_space", NULL),
    SAMPLE_TYPE("alloc_objects", "alloc_objects", NULL),
    SAMPLE_TYPE("mapped_space", "mapped_space", "show the memory that the program mapped itself"),
    SAMPLE_TYPE("wait", "wait", "show the time in which threads did not run"),
    SAMPLE_TYPE("wall", "wall", "show CPU time and waits together"),
    SAMPLE_TYPE("goroutine", "goroutine",
                "show the goroutines that were alive at the end, or at -at"),
    SAMPLE_TYPE("contentions", "contentions", NULL),
    SAMPLE_TYPE("total_delay", "delay", NULL),
    SAMPLE_TYPE("mean_delay", "delay", NULL),
    REFUSED("eog", "use -svg, and open the file"),
    REFUSED("evince", "use -pdf, and open the file"),
    REFUSED("gv", "use -ps, and open the file"),
    REFUSED("kcachegrind", "use -callgrind, and open the file"),
    REFUSED("tools", "dwell reads binaries itself"),
    {0},
};

struct analyser {
    const char *name;
    const char *purpose;
    const char *examples;
    const char *report; /* the one that it makes, or NULL */
    bool serves;
};

static int describe(const struct analyser *command, const struct option_table *tables)
{
    bool has_choice = !command->report && !command->serves;
    AUTO_FREE char *description = format_string(
        "Usage: dwell %s %s[OPTIONS] [BINARY] SOURCE...\n\n%s\n"
        "A SOURCE is a recording, a profile in any format that pprof reads, folded stacks,\n"
        "perf script's output, a URL, or - for standard input. Several are summed.\n"
        "BINARY, and the folders of PPROF_BINARY_PATH, give names to bare addresses.\n",
        command->name, has_choice ? "[-REPORT] " : "", command->purpose);
    return print_help(&(struct help){.description = description,
                                     .examples = command->examples,
                                     .has_single_dash = true},
                      tables + (has_choice        ? 0
                                : command->serves ? 1
                                                  : 2));
}

static bool is_binary(const char *path)
{
    AUTO_CLOSE int descriptor = elf_open_path(path);
    char magic[SELFMAG];
    return descriptor >= 0 && read(descriptor, magic, SELFMAG) == SELFMAG &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* Before a server is kept busy or a long file read. What is found later is refused at the write. */
static struct error *check_output(const struct pprof_options *request)
{
    const struct load_options *load = &request->load;
    vector_each (source, &load->sources)
        files_read_add_source(*source);
    vector_each (base, &load->bases)
        files_read_add_source(*base);
    files_read_add_path(load->program);
    files_read_add_path(load->fetch.tls_ca);
    files_read_add_path(load->fetch.tls_cert);
    files_read_add_path(load->fetch.tls_key);
    const char *output = request->report.output;
    return check_report_path(output && *output ? output : NULL);
}

static struct error *complete_request(struct pprof_options *request,
                                      const struct command_line *line)
{
    struct load_options *load = &request->load;
    vector_each (operand, &line->operands) {
        if (operand == line->operands.items && line->operands.count > 1 && is_binary(*operand))
            load->program = *operand;
        else
            vector_push(&load->sources, *operand);
        if (!request->kind && !web_is_wanted(&request->web) && strcmp(*operand, "-") == 0)
            return error_new(
                "the shell needs standard input for itself; choose a report, such as -top");
    }
    if (web_is_wanted(&request->web) && (request->kind || request->report.output))
        return error_new("the page takes the place of a report, and writes no file; -svg, -flame "
                         "and -list do");
    if (!load->sources.count) {
        TRY(check_default_recording("give a recording or a profile to read"));
        vector_push(&load->sources, DEFAULT_RECORDING);
    }
    if (load->bases.count && request->diff_bases.count)
        return error_new("-base and -diff_base cannot both be given");
    load->is_diff_base = request->diff_bases.count > 0;
    vector_append(&load->bases, request->diff_bases.items, request->diff_bases.count);
    if (load->normalize && !load->bases.count)
        return error_new("-normalize needs -base or -diff_base");
    if (load->parse.window.to_ns && load->parse.window.to_ns <= load->parse.window.from_ns)
        return error_new("-to must be later than -from");
    if (load->parse.in_use_at.kind == AT_TIME &&
        load->parse.in_use_at.time_ns < load->parse.window.from_ns)
        return error_new("-at must not be earlier than -from");
    return check_output(request);
}

/* Each source needs much the same blocks as the last. Handing them back costs page faults. */
static void keep_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

static struct error *run(const struct pprof_options *request)
{
    if (request->load.sources.count > 1)
        keep_freed_memory();
    /* The page reads its sources again and again, and a URL must give the same profile each time.
     */
    CLEANUP(source_cache_deinit) struct source_cache sources = SOURCE_CACHE_INITIALIZER;
    struct load_options load = request->load;
    load.cache = request->kind ? NULL : &sources;
    if (web_is_wanted(&request->web))
        return serve_page(&request->web, &load, &request->report.settings);
    struct warnings warnings = {0};
    AUTO_PROFILE struct profile profile;
    if (request->kind && !HAS_PREFIX(request->kind->name, "proto", "raw"))
        load.parse.shown_type = request->report.settings.sample_index ?: "";
    const struct report_settings *settings = &request->report.settings;
    load.shows_no_tags =
        request->kind &&
        HAS_PREFIX(request->kind->name, "top", "text", "tree", "peek", "list", "folded", "flame") &&
        !settings->filters.tag_focus && !settings->filters.tag_ignore && !settings->tag_root &&
        !settings->tag_leaf;
    struct error *error = profile_load(&profile, &load, &warnings);
    say_warnings(&warnings);
    TRY(error);
    return request->kind
               ? run_report(request->kind, &profile, &request->report, isatty(STDOUT_FILENO))
               : shell_run(&profile, &request->report, &load, request->web);
}

static void request_deinit(struct pprof_options *request)
{
    vector_free(&request->load.sources);
    vector_free(&request->load.bases);
    vector_free(&request->diff_bases);
}

static int analyse(const struct analyser *command, char **arguments)
{
    CLEANUP(request_deinit)
    struct pprof_options request = {.kind =
                                        command->report ? report_kind_named(command->report) : NULL,
                                    .web.address = command->serves ? "0" : NULL,
                                    .report.settings = DEFAULT_REPORT_SETTINGS,
                                    .load.announce = say_line};
    AUTO_VECTOR VECTOR(struct option) reports = {0};
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        vector_push(&reports, {.name = kind->name,
                               .value_name = kind->traits & REPORT_HAS_SUBJECT ? "REGEX" : NULL,
                               .set = set_report,
                               .help = kind->help,
                               .data = kind});
    vector_push(&reports, {0});
    struct option_table tables[REPORT_OPTION_TABLES + 4] = {
        {.heading = "Reports", .options = reports.items, .target = &request},
        {.heading = "The page", .options = web_options, .target = &request.web}};
    report_option_tables(tables + 2, &request.report);
    tables[REPORT_OPTION_TABLES + 2] =
        (struct option_table){.heading = "Sources", .options = source_options, .target = &request};

    AUTO_COMMAND_LINE struct command_line line = {0};
    struct error *error = options_parse(tables, arguments, false, &line);
    if (!error && line.wants_help)
        return describe(command, tables);
    if (!error)
        error = complete_request(&request, &line);
    return error ? fail_usage(EXIT_USAGE, command->name, error)
                 : fail_with(EXIT_FAILED, run(&request));
}

int command_pprof(char **arguments)
{
    static const struct analyser pprof = {
        .name = "pprof",
        .purpose = "Reports on profiles, with pprof's options. With no report, starts a shell.",
        .examples = "  dwell pprof -list 'main\\.handle' recording.dwell\n"
                    "  dwell pprof -flame -output flame.svg recording.dwell\n"
                    "  dwell pprof -top -seconds 10 localhost:6060/debug/pprof/profile\n"
                    "  dwell pprof ./server cpu.prof\n"};
    return analyse(&pprof, arguments);
}

int command_top(char **arguments)
{
    static const struct analyser top = {
        .name = "top",
        .purpose = "Lists the functions that cost the most. It is `dwell pprof -top`.",
        .examples = "  dwell top recording.dwell\n"
                    "  dwell top -cum -focus=parse -nodecount=20 recording.dwell\n"
                    "  dwell top -inuse_space -at=peak recording.dwell\n"
                    "  dwell top -inuse_space -from=1m -to=10m recording.dwell\n"
                    "  dwell top -diff_base=before.dwell after.dwell\n",
        .report = "top"};
    return analyse(&top, arguments);
}

int command_web(char **arguments)
{
    static const struct analyser web = {
        .name = "web",
        .purpose = "Opens flame graphs, source, the timeline and requests in the browser.",
        .examples = "  dwell web recording.dwell\n"
                    "  dwell web -http 8080 -no_browser -source_path ~/src/server recordings\n"
                    "  dwell web -diff_base=before.dwell after.dwell\n",
        .serves = true};
    return analyse(&web, arguments);
}
