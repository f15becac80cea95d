/* -raw and -comments: the profile's own contents, with nothing summed. */
#include <inttypes.h>

#include "base/clock.h"
#include "report/writers.h"

struct error *write_comments(struct view *view, struct buffer *out)
{
    vector_each (command_line, &view->profile->command_lines) {
        buffer_add_string(out, "# command: ");
        view_add_comment(view, *command_line, out);
    }
    vector_each (comment, &view->profile->comments)
        view_add_comment(view, *comment, out);
    return NULL;
}

/* The digits of a fraction of `whole`, after a point and without zeroes at the end. */
static void add_fraction(struct buffer *out, uint64_t part, uint64_t whole)
{
    if (part)
        buffer_add_char(out, '.');
    for (; part; part %= whole)
        buffer_add_char(out, (char)('0' + part / (whole /= 10)));
}

static void write_time(int64_t time_ns, struct buffer *out)
{
    int64_t fraction = (time_ns % SECOND + SECOND) % SECOND;
    struct tm parts = {0};
    localtime_r(&(time_t){time_ns / SECOND - (time_ns % SECOND < 0)}, &parts);
    char text[64];
    strftime(text, sizeof text, "Time: %Y-%m-%d %H:%M:%S", &parts);
    buffer_add_string(out, text);
    add_fraction(out, (uint64_t)fraction, SECOND);
    strftime(text, sizeof text, " %z %Z\n", &parts);
    buffer_add_string(out, text);
}

/* pprof prints Go's spelling of the duration, such as "1m2.5s", cut to four characters. */
static void write_duration(int64_t duration_ns, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t left = duration_ns < 0 ? -(uint64_t)duration_ns : (uint64_t)duration_ns;
    uint64_t minutes = left / (60 * SECOND);
    buffer_add_string(&text, duration_ns < 0 ? "-" : "");
    if (minutes >= 60)
        buffer_printf(&text, "%" PRIu64 "h", minutes / 60);
    if (minutes)
        buffer_printf(&text, "%" PRIu64 "m", minutes % 60);
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    size_t unit = 0;
    uint64_t factor = 1;
    for (; unit + 1 < COUNT_OF(units) && left >= factor * 1000; unit++)
        factor *= 1000;
    left %= 60 * SECOND;
    buffer_printf(&text, "%" PRIu64, left / factor);
    add_fraction(&text, left % factor, factor);
    buffer_add_string(&text, units[unit]);
    buffer_printf(out, "Duration: %.*s\n", TEXT_ARGS(text_head(buffer_text(&text), 4)));
}

static void write_header(const struct view *view, struct buffer *out)
{
    const struct profile *profile = view->profile;
    vector_each (comment, &profile->comments) {
        buffer_add_string(out, "Comment: ");
        view_add_comment(view, *comment, out);
    }
    if (profile->doc_url)
        buffer_printf(out, "Doc: %s\n", profile_string(profile, profile->doc_url));
    buffer_printf(out, "PeriodType: %s %s\nPeriod: %" PRId64 "\n",
                  profile_string(profile, profile->period_type.type),
                  profile_string(profile, profile->period_type.unit), profile->period);
    if (profile->time_ns)
        write_time(profile->time_ns, out);
    if (profile->duration_ns)
        write_duration(profile->duration_ns, out);
    buffer_add_string(out, "Samples:\n");
    vector_each (type, &profile->sample_types)
        buffer_printf(out, "%s/%s%s%c", profile_string(profile, type->type),
                      profile_string(profile, type->unit),
                      type->type == profile->default_sample_type ? "[dflt]" : "",
                      type == &vector_last(&profile->sample_types) ? '\n' : ' ');
}

static void write_labels(const struct profile *profile, struct label_list labels,
                         struct buffer *out)
{
    const struct label *previous = NULL;
    vector_each (label, &labels) {
        if (!previous || !previous->text != !label->text)
            buffer_add_string(out, "\n               ");
        if (!previous || label_ends_key(labels, previous))
            buffer_printf(out, " %s:[", profile_string(profile, label->key));
        if (label->text)
            buffer_add_text(out, profile_text(profile, label->text));
        else
            buffer_printf(out, "%" PRId64 "%s%s", label->number, label->unit ? " " : "",
                          profile_string(profile, label->unit));
        buffer_add_char(out, label_ends_key(labels, label) ? ']' : ' ');
        previous = label;
    }
}

/* Whatever has no id from its file gets one past the highest. */
#define NUMBER_THE_REST(vector) \
    do { \
        uint64_t highest = 0; \
        vector_each (item, vector) \
            highest = GREATER(highest, item->source_id); \
        vector_each (item, vector) \
            item->source_id = item->source_id ? item->source_id : ++highest; \
    } while (0)

static void write_location(const struct profile *profile, const struct location *location,
                           struct buffer *out)
{
    buffer_printf(out, "%6" PRIu64 ": 0x%" PRIx64 " ", location->source_id, location->address);
    if (location->mapping != NO_MAPPING)
        buffer_printf(out, "M=%" PRIu64 " ", profile->mappings.items[location->mapping].source_id);
    buffer_add_string(out, location->is_folded ? "[F] " : "");
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct line *line = &location_lines(profile, location)[i];
        const struct function *function = line_function(profile, line);
        buffer_printf(out, "%s%s %s:%" PRId64 ":%" PRId64 " s=%" PRId64, i ? "\n             " : "",
                      profile_string(profile, function->name),
                      profile_string(profile, function->file), line->line, line->column,
                      function->start_line);
        if (function->name != function->system_name)
            buffer_printf(out, "(%s)", profile_string(profile, function->system_name));
    }
    buffer_add_char(out, '\n');
}

struct error *write_raw(struct view *view, struct buffer *out)
{
    struct profile *profile = view->profile;
    NUMBER_THE_REST(&profile->locations);
    NUMBER_THE_REST(&profile->mappings);
    write_header(view, out);
    vector_each (sample, &profile->samples) {
        for (size_t i = 0; i < profile->sample_types.count; i++)
            buffer_printf(out, " %10" PRId64, sample_values(profile, sample)[i]);
        buffer_add_string(out, ": ");
        for (uint32_t i = 0; i < sample->depth; i++)
            buffer_printf(
                out, "%" PRIu64 " ",
                vector_at(&profile->locations, sample_frames(profile, sample)[i]).source_id);
        write_labels(profile, profile_labels(profile, sample->label_set), out);
        buffer_add_char(out, '\n');
    }
    buffer_add_string(out, "Locations\n");
    vector_each (location, &profile->locations)
        write_location(profile, location, out);
    buffer_add_string(out, "Mappings\n");
    vector_each (mapping, &profile->mappings)
        buffer_printf(
            out, "%" PRIu64 ": 0x%" PRIx64 "/0x%" PRIx64 "/0x%" PRIx64 " %s %s %s%s%s%s\n",
            mapping->source_id, mapping->start, mapping->limit, mapping->file_offset,
            profile_string(profile, mapping->file), profile_string(profile, mapping->build_id),
            mapping->has_functions ? "[FN]" : "", mapping->has_filenames ? "[FL]" : "",
            mapping->has_line_numbers ? "[LN]" : "", mapping->has_inline_frames ? "[IN]" : "");
    return NULL;
}
