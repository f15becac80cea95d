#include "report/places.h"
#include "report/writers.h"

static const char rule[] = "-----------+-------------------------------------------------------\n";

static void write_labels(const struct view *view, const struct sample *sample, struct buffer *out)
{
    const struct profile *profile = view->profile;
    struct label_list labels = profile_labels(profile, sample->label_set);
    /* The lines are sorted with their padding, so that short keys come first. */
    VECTOR(char *) lines[2] = {0};
    AUTO_BUFFER struct buffer line = {0};
    vector_each (label, &labels) {
        if (!line.count) {
            buffer_add_aligned(&line, profile_string(profile, label->key), 10);
            buffer_add_string(&line, ": ");
        }
        buffer_printf(
            &line, " %s",
            label->text
                ? profile_string(profile, label->text)
                : format_value(label->number, tag_unit(&view->tag_units, label), "auto").text);
        if (label_ends_key(labels, label))
            vector_push(&lines[!label->text], buffer_release(&line));
    }
    for (size_t is_number = 0; is_number < COUNT_OF(lines); is_number++) {
        vector_sort(&lines[is_number], compare_strings);
        vector_each (text, &lines[is_number]) {
            buffer_printf(out, "%s\n", *text);
            free(*text);
        }
        vector_free(&lines[is_number]);
    }
}

struct error *write_traces(struct view *view, struct buffer *out)
{
    view_describe_profile(view, out);
    AUTO_PLACES struct places places;
    places_init(&places, view, false);
    vector_each (sample, &view->profile->samples) {
        if (!sample->depth)
            continue;
        buffer_add_string(out, rule);
        write_labels(view, sample, out);
        struct figure value = view_figure(view, weight_value(view_weight(view, sample)));
        for (uint32_t i = 0; i < sample->depth; i++) {
            const uint32_t *bounds = places.starts.items + sample_frames(view->profile, sample)[i];
            for (uint32_t step = bounds[1]; step-- > bounds[0]; *value.text = '\0') {
                buffer_add_aligned(out, value.text, 10);
                buffer_add_string(out, "   ");
                buffer_add_string(out, places_title(&places, places.steps.items[step]));
                buffer_add_string(out, step > bounds[0] ? " (inline)\n" : "\n");
            }
        }
    }
    buffer_add_string(out, rule);
    return NULL;
}
