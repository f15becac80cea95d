#include <dwell_http.h>
#include <inttypes.h>

#include "base/escape.h"
#include "base/files_read.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/options.h"
#include "fetch/profile_header.h"
#include "fetch/signed_request.h"
#include "http/token.h"
#include "profile/units.h"
#include "recording/destination.h"
#include "report/waterfall.h"

#define SECRET_VARIABLE "DWELL_SECRET"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_SECRET_SIZE = 64 << 10
};

enum body_spelling {
    BODY_JOINED_LINES,
    BODY_BINARY,
    BODY_RAW
};

struct fetch {
    struct signed_request request;
    const char *secret_file;
    const char *body_path;
    bool json;
    struct buffer secret;
};

static struct error *add_header(const struct option *option, void *field, const char *value)
{
    (void)option;
    struct signed_request *request = field;
    if (strpbrk(value, "\r\n") || !strpbrk(value, ":;"))
        return error_new("a header is one line, as in 'Accept: text/html'");
    vector_push(&request->headers, value);
    return NULL;
}

static struct error *add_data(const struct option *option, void *field, const char *value)
{
    struct signed_request *request = field;
    enum body_spelling spelling = *(const enum body_spelling *)option->data;
    if (request->has_body)
        buffer_add_char(&request->body, '&');
    request->has_body = true;
    if (*value != '@' || spelling == BODY_RAW) {
        buffer_add_string(&request->body, value);
        return NULL;
    }
    CLEANUP(input_deinit) struct input file;
    TRY(error_wrap(input_init(&file, value + 1, CHECK_EVERY_BYTE), "%s", value + 1));
    for (const char *at = file.bytes.start; at < text_end(file.bytes); at++)
        if (spelling == BODY_BINARY || (*at != '\r' && *at != '\n'))
            buffer_add_char(&request->body, *at);
    return mapped_files_verify(file.bytes);
}

static struct error *set_method(const struct option *option, void *field, const char *value)
{
    for (const char *at = value; *at || at == value; at++)
        if (*at <= ' ' || *at > '~')
            return error_new("a method is one word, such as PUT");
    return set_text(option, field, value);
}

#define FIELD(name) offsetof(struct fetch, name)

static const enum body_spelling spellings[] = {BODY_JOINED_LINES, BODY_BINARY, BODY_RAW};

static const struct option options[] = {
    {.name = "X",
     .value_name = "METHOD",
     .set = set_method,
     .offset = FIELD(request.method),
     .help = "the method (default: GET, or POST with data)"},
    {.name = "request", .value_name = "METHOD", .set = set_method, .offset = FIELD(request.method)},
    {.name = "H",
     .value_name = "HEADER",
     .set = add_header,
     .offset = FIELD(request),
     .help = "add a header, as in 'Accept: text/html'"},
    {.name = "header", .value_name = "HEADER", .set = add_header, .offset = FIELD(request)},
    {.name = "d",
     .value_name = "DATA|@FILE",
     .set = add_data,
     .offset = FIELD(request),
     .help = "the body; a file loses its line ends",
     .data = spellings},
    {.name = "data",
     .value_name = "DATA",
     .set = add_data,
     .offset = FIELD(request),
     .data = spellings},
    {.name = "data-binary",
     .value_name = "DATA|@FILE",
     .set = add_data,
     .offset = FIELD(request),
     .help = "likewise, with a file as it is",
     .data = spellings + 1},
    {.name = "data-raw",
     .value_name = "DATA",
     .set = add_data,
     .offset = FIELD(request),
     .help = "likewise, with no meaning for @",
     .data = spellings + 2},
    {.name = "secret-file",
     .value_name = "FILE",
     .set = set_text,
     .offset = FIELD(secret_file),
     .help = "read the secret from FILE, and not " SECRET_VARIABLE},
    {.name = "o",
     .value_name = "FILE",
     .set = set_text,
     .offset = FIELD(body_path),
     .help = "keep the reply's body in FILE"},
    {.name = "output", .value_name = "FILE", .set = set_text, .offset = FIELD(body_path)},
    {.name = "max-time",
     .value_name = "TIME",
     .set = set_duration,
     .offset = FIELD(request.timeout_ns),
     .help = "give up after TIME"},
    {.name = "m", .value_name = "TIME", .set = set_duration, .offset = FIELD(request.timeout_ns)},
    {.name = "cacert",
     .value_name = "FILE",
     .set = set_text,
     .offset = FIELD(request.ca_file),
     .help = "trust these certificates"},
    {.name = "json",
     .set = set_flag,
     .offset = FIELD(json),
     .help = "print the profile as one JSON object"},
    {0},
};

static const struct help help = {
    .description =
        "Usage: dwell fetch [OPTIONS] URL\n\n"
        "Sends one request to a service that uses libdwell-http, and shows where its\n"
        "time went. The service's secret is read from " SECRET_VARIABLE ". No redirect is\n"
        "followed.\n",
    .examples = "  dwell fetch --secret-file secret.txt https://shop.example/books/7\n"
                "  dwell fetch -X PUT -H 'Content-Type: application/json' -d @book.json "
                "localhost:8080/books/7\n",
};

/* The file's one line, however it was saved. */
static struct error *read_secret_file(struct fetch *fetch)
{
    if (!read_file(fetch->secret_file, MAX_SECRET_SIZE, &fetch->secret))
        return error_from_errno("cannot read %s", fetch->secret_file);
    char *line = buffer_string(&fetch->secret);
    if (strlen(line) != fetch->secret.count)
        return error_new("%s has a zero byte; save the secret as UTF-8", fetch->secret_file);
    line += starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    line += strspn(line, "\r\n");
    char *end = line + strcspn(line, "\r\n");
    if (line == end || end[strspn(end, " \t\r\n")])
        return error_new("%s must hold the secret as its one line", fetch->secret_file);
    if (strchr(" \t", *line) || strchr(" \t", end[-1]))
        return error_new("%s has a space before or after the secret; remove it, or if it is part "
                         "of the secret use " SECRET_VARIABLE,
                         fetch->secret_file);
    *end = '\0';
    fetch->request.secret = line;
    return NULL;
}

static struct error *explain_absence(const struct signed_reply *reply)
{
    if (reply->location && reply->status / 100 == 3 && !reply->profile)
        return error_new("no profiling in this reply, which is a redirect (%ld) to %s; a token "
                         "never follows one, so fetch that address",
                         reply->status, reply->location);
    if (!reply->profile)
        return error_new("this server has no profiling: its reply (%ld) has no " DWELL_HTTP_HEADER
                         " header. It may also have no secret, or a proxy may drop the header",
                         reply->status);
    if (reply->clock_ahead_s > TOKEN_MAX_ADVANCE || reply->clock_ahead_s < -TOKEN_MAX_AGE)
        return error_new("the server refused the token: its clock and ours differ by %lld s",
                         llabs(reply->clock_ahead_s));
    return error_new("the server refused the token, and served the request as usual (%ld). Is the "
                     "secret right, and does the path reach it unchanged?",
                     reply->status);
}

static void write_json(struct buffer *out, const struct fetched_profile *profile, long status)
{
    struct json_writer json = json_begin_line(out);
    waterfall_add_totals_json(&json, &profile->request);
    json_add_number(&json, "status", status);
    waterfall_add_spans_json(&json, &profile->request);
    json_open(&json, "cut", '{');
    json_add_unsigned(&json, "timings", profile->cut_timings);
    json_add_unsigned(&json, "spans", profile->cut_spans);
    json_add_unsigned(&json, "notes", profile->cut_notes);
    json_end_line(&json);
}

static void write_text(struct buffer *out, const struct fetched_profile *profile,
                       const struct signed_reply *reply)
{
    const dwell_timings *request = &profile->request;
    buffer_printf(out, "request %" PRIu64 ", ", request->id);
    escape_printable(out, text_of(request->name));
    buffer_printf(out, ": %s; status %ld, %s\n",
                  format_value(request->duration_ns, "ns", "auto").text, reply->status,
                  format_value((int64_t)reply->body_size, "bytes", "auto").text);
    waterfall_add_text(out, request);
    if (profile->cut_timings || profile->cut_spans || profile->cut_notes)
        buffer_printf(out,
                      "  cut to fit the header: %" PRIu64 " spans, %" PRIu64 " notes and %" PRIu64
                      " names; the totals have all the spans\n",
                      profile->cut_spans, profile->cut_notes, profile->cut_timings);
}

static struct error *print_profile(const struct fetch *fetch, const struct signed_reply *reply)
{
    if (!reply->profile || strcmp(reply->profile, REFUSAL) == 0)
        return explain_absence(reply);
    struct fetched_profile profile = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct error *error = error_wrap(profile_header_parse(text_of(reply->profile), &profile),
                                     "the reply's " DWELL_HTTP_HEADER " header is malformed");
    if (!error && fetch->json)
        write_json(&out, &profile, reply->status);
    else if (!error)
        write_text(&out, &profile, reply);
    arena_deinit(&profile.arena);
    return error ? error : write_output(NULL, buffer_text(&out));
}

static struct error *run(struct fetch *fetch)
{
    if (fetch->secret_file)
        TRY(read_secret_file(fetch));
    CLEANUP(output_deinit) struct output body;
    TRY(output_init(&body, fetch->body_path));
    CLEANUP(signed_reply_deinit) struct signed_reply reply = {0};
    const char *url = fetch->request.url;
    TRY(error_wrap(signed_request_send(&fetch->request, fetch->body_path ? &body : NULL, &reply),
                   "%s", url));
    TRY(output_finish(&body));
    return error_wrap(print_profile(fetch, &reply), "%s", url);
}

static void fetch_deinit(struct fetch *fetch)
{
    vector_free(&fetch->request.headers);
    buffer_deinit(&fetch->request.body);
    buffer_deinit(&fetch->secret);
}

int command_fetch(char **arguments)
{
    CLEANUP(fetch_deinit) struct fetch fetch = {.request.secret = getenv(SECRET_VARIABLE)};
    const struct option_table tables[] = {
        {.heading = "Options", .options = options, .target = &fetch}, {0}};
    AUTO_COMMAND_LINE struct command_line line = {.takes_joined_values = true};
    struct error *error = options_parse(tables, arguments, false, &line);
    if (!error && line.wants_help)
        return print_help(&help, tables);
    if (!error && line.operands.count != 1)
        error = error_new("give one URL");
    if (!error && !fetch.secret_file && (!fetch.request.secret || !*fetch.request.secret))
        error = error_new("put the service's secret in " SECRET_VARIABLE ", or give --secret-file");
    files_read_add_path(fetch.secret_file);
    files_read_add_path(fetch.request.ca_file);
    if (!error)
        error = check_report_path(fetch.body_path);
    if (error)
        return fail_usage(EXIT_USAGE, "fetch", error);
    fetch.request.url = line.operands.items[0];
    return fail_with(EXIT_FAILED, run(&fetch));
}
