#include "profile/formats/proto.h"
#include "profile/builder.h"
#include "report/graph_trim.h"
#include "report/writers.h"

struct error *write_proto(struct view *view, struct buffer *out)
{
    vector_each (value, &view->profile->values)
        *value = view_divided(view, *value);
    proto_write_gzipped(view->profile, out);
    return NULL;
}

/* The rows of -top, as a profile with a sample for each. */
struct error *write_top_proto(struct view *view, struct buffer *out)
{
    AUTO_GRAPH struct graph graph;
    graph_init(&graph, view, 0);
    graph_trim(&graph);
    graph_choose_unit(&graph, false);

    const struct profile *source = view->profile;
    AUTO_PROFILE struct profile rows;
    profile_init(&rows);
    profile_add_sample_type(&rows, "cum", view->output_unit);
    profile_add_sample_type(&rows, "flat", view->output_unit);
    profile_set_period(&rows, profile_string(source, source->period_type.type),
                       profile_string(source, source->period_type.unit), source->period);
    rows.time_ns = source->time_ns;
    rows.duration_ns = source->duration_ns;
    AUTO_BUILDER struct profile_builder builder = {.profile = &rows};
    vector_each (shown, &graph.shown) {
        const struct graph_node *node = &graph.nodes.items[*shown];
        const struct code_place *place = &graph.places.all.items[node->place];
        struct function function = {
            .name = profile_intern_text(&rows, profile_text(source, place->name)),
            .start_line = place->start_line};
        function.file = profile_intern_text(&rows, profile_text(source, place->file));
        uint32_t location = profile_add_location(
            &rows,
            (struct location){.address = place->address, .mapping = NO_MAPPING, .line_count = 1},
            &(struct line){.function = builder_function(&builder, function),
                           .line = place->line,
                           .column = place->column});
        int64_t *values = profile_add_sample(&rows, &location, 1, 0);
        values[0] = view_whole_units(view, weight_value(node->cum));
        values[1] = view_whole_units(view, weight_value(node->flat));
    }
    proto_write_gzipped(&rows, out);
    return NULL;
}
