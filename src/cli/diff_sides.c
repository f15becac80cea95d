#include "cli/diff_sides.h"

#include <dirent.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files_read.h"
#include "cli/messages.h"
#include "recording/pieces.h"
#include "report/report.h"
#include "timeline/requests.h"

static void add_file(struct diff_sides *sides, enum side side, const char *path)
{
    uint64_t recording = piece_recording_id(path);
    struct run_files *same = NULL;
    vector_each (run, &sides->runs)
        same = recording && run->recording == recording && run->side == side ? run : same;
    if (!same)
        vector_push(&sides->runs, {.side = side, .recording = recording, .files = {0}});
    same = same ?: &vector_last(&sides->runs);
    vector_push(&same->files, arena_strndup(&sides->paths, path, strlen(path)));
    files_read_add_source(path);
}

/* What an earlier recording, or one that failed, leaves beside a file is no further run. */
static int is_run(const struct dirent *entry)
{
    struct text name = text_of(entry->d_name);
    return *entry->d_name != '.' && !text_ends_with(name, ".old") &&
           !text_ends_with(name, ".partial");
}

static struct error *add_path(struct diff_sides *sides, enum side side, const char *path)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_run, alphasort);
    if (count < 0)
        add_file(sides, side, path);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *inside = format_string("%s/%s", path, entries[i]->d_name);
        add_file(sides, side, inside);
        free(entries[i]);
    }
    return count ? NULL : error_new("%s has no recordings or profiles", path);
}

static struct error *add_word(struct diff_sides *sides, enum side side, const char *word)
{
    if (access(word, F_OK) == 0 || source_is_url(word))
        return add_path(sides, side, word);
    AUTO_FREE char *list = copy_string(word);
    for (char *rest = list, *path; (path = strsep(&rest, ","));)
        TRY(add_path(sides, side, path));
    return NULL;
}

struct error *diff_sides_init(struct diff_sides *sides, char *const *words, size_t count)
{
    size_t divider = 0;
    for (size_t i = 1; i + 1 < count && !divider; i++)
        divider = strcmp(words[i], "vs") == 0 ? i : 0;
    if (!divider && count != 2)
        return error_new("give BEFORE and AFTER; for several runs of each, BEFORE... vs AFTER...");
    for (size_t i = 0; i < count; i++)
        if (!divider || i != divider)
            TRY(add_word(sides, i > divider ? AFTER : BEFORE, words[i]));
    return NULL;
}

struct request_tally {
    struct request_table table;
    uint64_t unfinished;
};

static bool add_request(void *context, const struct recorded_request *request)
{
    struct request_tally *tally = context;
    if (request->is_finished)
        request_table_add(&tally->table, request->name, request->id, request->duration_ns);
    else
        tally->unfinished++;
    return true;
}

static struct error *read_requests(const struct input *recording, struct request_tally *tally,
                                   struct warnings *warnings)
{
    CLEANUP(trace_findings_deinit) struct trace_findings findings = {0};
    CLEANUP(warnings_deinit) struct warnings said_for_the_profile = {0};
    struct request_reader reader = {add_request, tally};
    struct trace_visitor visitor = request_reader_visitor(&reader);
    struct error *error = trace_read(recording, &visitor, &findings, &said_for_the_profile);
    request_reader_finish(&reader);
    TRY(error);
    if (!tally->table.rows.count && !tally->unfinished && findings.calls)
        TRY(request_reader_replay(&(struct request_reader){add_request, tally, .takes_roots = true},
                                  recording));
    if (findings.contradiction) {
        warnings_add(warnings, "its clock contradicts its order, so its requests are not compared");
        request_table_deinit(&tally->table);
        tally->table = (struct request_table){0};
    }
    if (tally->unfinished || findings.lost)
        warnings_add(warnings,
                     "its percentiles leave out %" PRIu64 " unfinished request(s) and %" PRIu64
                     " lost event(s)",
                     tally->unfinished, findings.lost);
    return NULL;
}

static struct error *add_run(const struct run_files *run, struct profile *profile,
                             const struct input *recording, const struct report_settings *settings,
                             struct diff *diff)
{
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    AUTO_VIEW struct view view = {0};
    struct request_tally requests = {0};
    struct error *error = report_view_init(&view, REPORT_RANKS, profile, settings, &warnings)
                              ?: (recording ? read_requests(recording, &requests, &warnings) : NULL)
                              ?: diff_add_run(diff, run->side, &view, &requests.table);
    request_table_deinit(&requests.table);
    vector_each (line, &warnings.lines)
        say("warning: %s: %s", *run->files.items, *line);
    return error_wrap(error, "%s", *run->files.items);
}

struct error *diff_sides_read(const struct diff_sides *sides, struct report_settings settings,
                              struct diff *diff)
{
    vector_each (run, &sides->runs) {
        settings.sample_index = diff->type ?: settings.sample_index;
        CLEANUP(source_cache_deinit) struct source_cache cache = SOURCE_CACHE_INITIALIZER;
        struct load_options load = {.sources = run->files,
                                    .parse.shown_type = settings.sample_index ?: "",
                                    .cache = &cache,
                                    .announce = say_line};
        struct warnings warnings = {0};
        AUTO_PROFILE struct profile profile;
        struct error *error = profile_load(&profile, &load, &warnings);
        say_warnings(&warnings);
        TRY(error
                ?: add_run(run, &profile, source_cache_recording(&cache, &load), &settings, diff));
    }
    return NULL;
}

void diff_sides_deinit(struct diff_sides *sides)
{
    vector_each (run, &sides->runs)
        vector_free(&run->files);
    vector_free(&sides->runs);
    arena_deinit(&sides->paths);
}
