#include "web/saved_page.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/scan.h"
#include "web/assets.h"

enum {
    FEWEST_REQUESTS = 10, /* they are kept whatever their size; more while the file is small */
    MOST_REQUESTS = 40,
    SMALL_SIZE = 1200 << 10,
    MOST_TYPES = 16,
};

/* The modules come from data: URLs, against which no path can be resolved. So they get bare names.
 */
#define BARE_PREFIX "dwell/"
#define POLICY \
    "default-src 'none'; script-src 'unsafe-inline' data:; style-src data:; img-src data:"

struct saver {
    struct site *site;
    struct saved_parts parts;
    struct json_writer json;
    u64_vector requests; /* that the answers so far link to */
};

static void add_replacing(struct buffer *out, struct text text, const char *old, const char *new)
{
    for (struct text before; text_split(text, old, &before, &text);) {
        buffer_add_text(out, before);
        buffer_add_string(out, new);
    }
    buffer_add_text(out, text);
}

/* web/saved_answers.js finds an answer by its route, and the keys "sample_index", "invert",
 * "request". */
static struct error *save(struct saver *saver, const char *route, const char *const *parameters)
{
    struct json_writer *json = &saver->json;
    json_open(json, NULL, '[');
    json_add_string(json, NULL, route);
    json_open(json, NULL, '{');
    for (const char *const *pair = parameters; *pair; pair += 2)
        json_add_string(json, pair[0], pair[1]);
    json_close(json);
    struct question question = {.parameters = parameters,
                                .out = json,
                                .leaves_out_notes = !saver->parts.notes,
                                .linked_requests = &saver->requests};
    TRY(site_answer(saver->site, route, &question));
    json_close(json);
    return NULL;
}

#define SAVE(saver, route, ...) save(saver, route, (const char *const[]){__VA_ARGS__, NULL})

static struct error *save_type(struct saver *saver, const char *type)
{
    TRY(SAVE(saver, "flame", "sample_index", type, "invert", "0", "width", "1500"));
    TRY(SAVE(saver, "flame", "sample_index", type, "invert", "1", "width", "500"));
    /* The page sorts them itself, so it needs the first by either cost. */
    TRY(SAVE(saver, "top", "sample_index", type, "sort", "flat", "rows", "200"));
    TRY(SAVE(saver, "top", "sample_index", type, "sort", "cum", "rows", "200"));
    return saver->parts.source ? SAVE(saver, "source", "sample_index", type) : NULL;
}

static struct error *save_request(struct saver *saver, const struct profile *profile,
                                  uint64_t number)
{
    AUTO_FREE char *id = format_string("%" PRIu64, number);
    TRY(SAVE(saver, "request", "request", id, "id", id));
    TRY(SAVE(saver, "timeline", "request", id, "width", "900"));
    vector_each (type, &profile->sample_types) {
        const char *name = profile_string(profile, type->type);
        if (HAS_PREFIX(name, "cpu", "alloc_space", "wait", "wall"))
            TRY(SAVE(saver, "flame", "sample_index", name, "request", id, "diff", "0", "width",
                     "300"));
    }
    return NULL;
}

static struct error *save_requests(struct saver *saver, const struct profile *profile)
{
    TRY(SAVE(saver, "why", "name", ""));
    TRY(SAVE(saver, "requests", "rows", "20"));
    CLEANUP(map_deinit) struct map saved = {0};
    for (size_t i = 0; i < saver->requests.count && saved.count < MOST_REQUESTS &&
                       (saved.count < FEWEST_REQUESTS || saver->json.text->count < SMALL_SIZE);
         i++)
        if (!map_insert(&saved, saver->requests.items[i])->number++)
            TRY(save_request(saver, profile, saver->requests.items[i]));
    return NULL;
}

static struct error *save_all(struct saver *saver, struct text left_out)
{
    struct json_writer *json = &saver->json;
    const struct profile *profile = site_profile(saver->site);
    json_open(json, NULL, '{');
    json_add_text(json, "left_out", left_out);
    json_open(json, "commands", '[');
    for (size_t i = 0; saver->parts.commands && i < profile->command_lines.count; i++)
        json_add_text(json, NULL, profile_text(profile, profile->command_lines.items[i]));
    json_close(json);
    json_open(json, "answers", '[');
    TRY(SAVE(saver, "summary", "diff", "1"));
    if (profile->sample_types.count > MOST_TYPES)
        return error_new("it has more sample types than the limit of %d", MOST_TYPES);
    vector_each (type, &profile->sample_types)
        TRY(save_type(saver, profile_string(profile, type->type)));
    TRY(site_has_requests(saver->site) ? save_requests(saver, profile) : NULL);
    json_end_line(json);
    return NULL;
}

static void add_data_url(struct buffer *out, const struct asset *asset)
{
    AUTO_BUFFER struct buffer bytes = {0};
    add_replacing(&bytes, asset->bytes, " from './", " from '" BARE_PREFIX);
    struct text name = text_of(asset->name);
    buffer_printf(out, "data:%s;charset=utf-8,",
                  text_ends_with(name, ".js")    ? "text/javascript"
                  : text_ends_with(name, ".css") ? "text/css"
                                                 : "image/svg+xml");
    escape_url(out, buffer_text(&bytes));
}

static void add_head(struct buffer *out, struct text answers)
{
    buffer_add_string(out, "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
                           "<script type=\"application/json\" id=\"saved\">");
    /* In JSON that sign is only ever in a string, where it could end the script. */
    add_replacing(out, answers, "<", "\\u003c");
    buffer_add_string(out, "</script>\n<script type=\"importmap\">{\"imports\": {");
    const char *comma = "";
    for (const struct asset *asset = assets; asset->name; asset++) {
        if (!text_ends_with(text_of(asset->name), ".js"))
            continue;
        buffer_printf(out, "%s\n\"" BARE_PREFIX "%s\": \"", comma, asset->name);
        add_data_url(out, asset);
        buffer_add_char(out, '"');
        comma = ",";
    }
    buffer_add_string(out, "}}</script>\n");
}

/* In index.html, each name of a file in quotes becomes that file. */
static void add_markup(struct buffer *out, struct text markup)
{
    for (struct text piece; text_split(markup, "\"", &piece, &markup); buffer_add_char(out, '"')) {
        const struct asset *asset = asset_named(piece);
        if (asset)
            add_data_url(out, asset);
        else
            buffer_add_text(out, piece);
    }
    buffer_add_text(out, markup);
}

struct error *saved_page_write(struct site *site, struct saved_parts parts, struct buffer *out,
                               struct buffer *left_out)
{
    buffer_printf(left_out,
                  "left out: %s%s%svalues of calls, tags, the timeline, the smallest frames, and "
                  "all but the slowest requests",
                  parts.source ? "" : "source, ", parts.notes ? "" : "notes, ",
                  parts.commands ? "" : "command lines, ");
    AUTO_BUFFER struct buffer answers = {0};
    struct saver saver = {.site = site, .parts = parts, .json.text = &answers};
    struct error *error = save_all(&saver, buffer_text(left_out));
    vector_free(&saver.requests);
    TRY(error);
    struct text start, rest;
    text_split(asset_named(TEXT("index.html"))->bytes, "<title>", &start, &rest);
    buffer_add_text(out, start);
    add_head(out, buffer_text(&answers));
    buffer_add_string(out, "<title>");
    add_markup(out, rest);
    return NULL;
}
