#include "profile/formats/parse.h"

#include "base/gzip.h"
#include "base/mapped_files.h"
#include "profile/formats/formats.h"
#include "profile/formats/from_recording.h"
#include "profile/formats/proto.h"
#include "profile/merge.h"
#include "recording/reader.h"

/* In order of trial: the loosest shapes come last. */
static const struct text_format *const text_formats[] = {
    &heap_format,           &jemalloc_format,    &go_count_format,
    &java_format,           &contention_format,  &threadz_format,
    &goroutine_dump_format, &perf_script_format, &folded_format,
};

/* Every format shows in this many bytes whether it is text. */
enum {
    SNIFFED_SIZE = 4096
};

struct parser {
    struct merger merger;
    u64_vector member_ends;
    struct warnings *warnings;
};

static bool is_text(struct text bytes)
{
    for (size_t i = 0; i < LESSER(bytes.length, SNIFFED_SIZE); i++)
        if ((unsigned char)bytes.start[i] < '\t')
            return false;
    return true;
}

static const struct text_format *find_text_format(struct text bytes, struct lines *lines)
{
    *lines = lines_of(bytes);
    if (!is_text(bytes))
        return NULL;
    while (lines_next(lines) && is_comment(lines->line))
        continue;
    for (size_t i = 0; i < COUNT_OF(text_formats); i++)
        if (text_formats[i]->recognises(*lines))
            return text_formats[i];
    return NULL;
}

static struct error *add_piece(struct parser *parser, struct profile *piece)
{
    TRY(profile_validate(piece));
    return merger_add(&parser->merger, piece, parser->warnings);
}

static struct error *read_texts(struct parser *parser, const struct text_format *format,
                                struct lines lines)
{
    while (lines.line.length) {
        struct lines next = lines;
        while (lines_next(&next) && !(format->has_header && format->recognises(next)))
            continue;
        if (next.line.length)
            lines.rest = text_between(lines.rest.start, next.line.start);
        AUTO_PROFILE struct profile piece;
        profile_init(&piece);
        TRY(format->read(&piece, lines));
        TRY(add_piece(parser, &piece));
        lines = next;
    }
    return NULL;
}

static struct error *read_protos(struct parser *parser, struct text bytes, bool is_concatenated)
{
    size_t member = 0;
    for (size_t offset = 0, length; offset < bytes.length; offset += length) {
        struct text rest = text_between(bytes.start + offset, text_end(bytes));
        while (member < parser->member_ends.count && parser->member_ends.items[member] <= offset)
            member++;
        size_t hint =
            member < parser->member_ends.count ? parser->member_ends.items[member] - offset : 0;
        length = is_concatenated ? proto_first_length(rest, hint) : rest.length;
        AUTO_PROFILE struct profile piece;
        profile_init(&piece);
        TRY(error_wrap(proto_read(&piece, (struct text){rest.start, length}), "%s",
                       is_concatenated
                           ? "it seems to be several profiles, which cannot be told apart"
                           : "malformed profile"));
        TRY(add_piece(parser, &piece));
    }
    return NULL;
}

static struct error *explain_unknown(struct text bytes, const struct lines *lines)
{
    if (!bytes.length || (is_text(bytes) && !lines->line.length))
        return error_new("it is empty");
    if (gzip_starts(bytes))
        return error_new("it is gzipped twice; gunzip it once");
    if (text_starts_with(bytes, "PERFILE2") ||
        (text_starts_with(bytes, "go 1.") && !is_text(bytes)))
        return error_new("it is a gzipped perf.data or Go trace; gunzip it first");
    if (text_starts_with(bytes, "\177ELF"))
        return error_new("it is a binary, and not a profile; put the profile after it");
    if (text_starts_with(bytes, "\xff\xfe") || text_starts_with(bytes, "\xfe\xff"))
        return error_new("it is UTF-16 text; save it as UTF-8");
    if (is_text(bytes))
        return error_wrap(lines_unexpected(lines, "the start of a profile"), "unrecognized format");
    return error_new("unrecognized format: it is neither a profile nor a recording");
}

static struct error *read_any(struct parser *parser, struct text bytes,
                              const struct parse_options *options)
{
    struct lines lines;
    const struct text_format *format = find_text_format(bytes, &lines);
    bool is_cpu = cpu_binary_recognises(bytes);
    struct proto_outline outline = {0};
    if (!format && !is_cpu && !is_text(bytes) && !recording_starts(bytes))
        outline = proto_outline(bytes);
    /* A recording whose first bytes are damaged can start like anything. */
    outline.is_proto = outline.is_proto && (outline.is_whole || !recording_is_within(bytes));

    AUTO_PROFILE struct profile piece;
    profile_init(&piece);
    if (!format && !is_cpu && !outline.is_proto) {
        if (!recording_starts(bytes) && !recording_is_within(bytes))
            return explain_unknown(bytes, &lines);
        TRY(profile_from_recording(&piece, bytes, options, parser->warnings));
        return add_piece(parser, &piece);
    }
    if (time_window_is_set(options->window) || options->in_use_at.kind)
        return error_new("-from, -to and -at need a recording: a profile's samples have no times");
    if (format)
        return read_texts(parser, format, lines);
    if (outline.is_proto)
        return read_protos(parser, bytes, outline.is_concatenated);
    TRY(cpu_binary_read(&piece, bytes, options, parser->warnings));
    return add_piece(parser, &piece);
}

struct error *profile_parse(struct profile *profile, struct text bytes,
                            const struct parse_options *options, struct warnings *warnings)
{
    struct parser parser = {.warnings = warnings};
    AUTO_BUFFER struct buffer unpacked = {0};
    const struct text source = bytes;
    struct error *error = NULL;
    if (gzip_starts(bytes)) {
        error = gzip_decompress(bytes, &unpacked, &parser.member_ends);
        bytes = buffer_text(&unpacked);
    }
    if (!error)
        error = read_any(&parser, bytes, options);
    /* A file that changed under the parser is the true cause of whatever it found. */
    struct error *change = mapped_files_verify(source);
    if (change) {
        error_free(error);
        error = change;
    }
    if (!error)
        error = merger_finish(&parser.merger, profile);
    merger_deinit(&parser.merger);
    vector_free(&parser.member_ends);
    return error;
}
