/* The names and titles here are those that patch/libraries.rules gives. */
#include "export/fleet/otlp_conventions.h"

#include <ctype.h>
#include <sodium.h>

#include "base/scan.h"

enum {
    FIRST_SERVER_ERROR = 500,
    LAST_STATUS = 599,
    TRACEPARENT_LENGTH = 55,
};

/* The last with that title, as a final status follows an informational one. Empty for none. */
static struct text note_titled(struct note_list notes, const char *title)
{
    for (size_t i = notes.count; i--;)
        if (strcmp(notes.items[i]->title, title) == 0)
            return text_of(notes.items[i]->text);
    return TEXT("");
}

static void add_text(struct convention *convention, const char *key, struct text text)
{
    if (text.length)
        convention->attributes[convention->attribute_count++] =
            (struct conventional_attribute){.key = key, .text = text};
}

/* Returns the number, or 0 if the text is none up to `most`. */
static int64_t add_number(struct convention *convention, const char *key, struct text digits,
                          int64_t most)
{
    int64_t number;
    if (!scan_integer(&digits, &number) || digits.length || number <= 0 || number > most)
        return 0;
    convention->attributes[convention->attribute_count++] =
        (struct conventional_attribute){.key = key, .number = (uint64_t)number};
    return number;
}

static bool is_http_method(struct text word)
{
    static const char *const methods[] = {"GET",     "HEAD",    "POST",  "PUT",  "DELETE",
                                          "CONNECT", "OPTIONS", "TRACE", "PATCH"};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (text_is(word, methods[i]))
            return true;
    return false;
}

struct convention convention_for_request(const char *name, struct note_list notes)
{
    struct convention convention = {.name = text_of(name), .kind = SPAN_KIND_SERVER};
    struct text method, path;
    if (!text_split(convention.name, " ", &method, &path) || !is_http_method(method) ||
        !text_starts_with(path, "/"))
        return convention;
    add_text(&convention, "http.request.method", method);
    add_text(&convention, "http.route", path);
    /* One with a placeholder is no longer the path that was asked for. */
    if (!text_contains(path, "{"))
        add_text(&convention, "url.path", path);
    struct text status = note_titled(notes, "status");
    convention.has_failed = add_number(&convention, "http.response.status_code", status,
                                       LAST_STATUS) >= FIRST_SERVER_ERROR;
    if (convention.has_failed)
        add_text(&convention, "error.type", status);
    return convention;
}

static void describe_http_call(struct convention *convention, struct note_list notes)
{
    struct text method = note_titled(notes, "method");
    convention->kind = SPAN_KIND_CLIENT;
    convention->name = is_http_method(method) ? method : TEXT("HTTP");
    add_text(convention, "http.request.method", is_http_method(method) ? method : TEXT("_OTHER"));
    struct text host = note_titled(notes, "host"), address, port;
    if (text_split_last(host, ':', &address, &port) &&
        add_number(convention, "server.port", port, UINT16_MAX))
        host = address;
    if (text_starts_with(host, "[") && text_ends_with(host, "]"))
        host = (struct text){host.start + 1, host.length - 2};
    add_text(convention, "server.address", host);
    add_text(convention, "url.template", note_titled(notes, "path"));
}

static void describe_query(struct convention *convention, const char *system, struct text query)
{
    struct text operation = {query.start, 0};
    while (operation.length < query.length && isalpha((unsigned char)query.start[operation.length]))
        operation.length++;
    convention->kind = SPAN_KIND_CLIENT;
    convention->name = operation.length ? operation : convention->name;
    add_text(convention, "db.system.name", text_of(system));
    add_text(convention, "db.operation.name", operation);
}

struct convention convention_for_span(const char *name, struct note_list notes)
{
    struct convention convention = {.name = text_of(name), .kind = SPAN_KIND_INTERNAL};
    struct text sql = note_titled(notes, "sql");
    struct text command = note_titled(notes, "command");
    bool is_sqlite = starts_with(name, "sqlite3_");
    if (strcmp(name, "http") == 0 && note_titled(notes, "method").length) {
        describe_http_call(&convention, notes);
    } else if (sql.length && (is_sqlite || strcmp(name, "sql") == 0 || starts_with(name, "sql-"))) {
        describe_query(&convention, is_sqlite ? "sqlite" : "other_sql", sql);
        add_text(&convention, "db.query.text", sql);
    } else if (command.length && strcmp(name, "redis") == 0) {
        describe_query(&convention, "redis", command);
    }
    return convention;
}

static bool read_hex(const char *digits, void *bytes, size_t size)
{
    return sodium_hex2bin(bytes, size, digits, 2 * size, NULL, NULL, NULL) == 0;
}

/* "00-TRACE-SPAN-FLAGS". A later version may have more fields, and no id is all zeroes. */
bool caller_context_find(struct note_list notes, struct caller_context *caller)
{
    struct text header = note_titled(notes, "traceparent");
    const char *at = header.start;
    uint8_t version, flags;
    if (header.length < TRACEPARENT_LENGTH || at[2] != '-' || at[35] != '-' || at[52] != '-' ||
        strspn(at, "0123456789abcdef-") < TRACEPARENT_LENGTH || !read_hex(at, &version, 1) ||
        !read_hex(at + 3, caller->trace, sizeof caller->trace) ||
        !read_hex(at + 36, &caller->span, sizeof caller->span) || !read_hex(at + 53, &flags, 1))
        return false;
    caller->is_sampled = flags & 1;
    return version != 0xff && (caller->trace[0] || caller->trace[1]) && caller->span &&
           (header.length == TRACEPARENT_LENGTH || (version && at[TRACEPARENT_LENGTH] == '-'));
}
