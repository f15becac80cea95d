#include <inttypes.h>
#include <stdio.h>

#include "report/graph_trim.h"
#include "report/writers.h"

struct callgrind {
    struct graph graph;
    struct buffer *out;
    /* A string is spelled out once, and goes by a number after that. */
    struct map binaries;
    struct map files;
    struct map names;
    string_id *callee_names; /* for each node */
};

static void write_name(struct callgrind *writer, const char *field, struct map *numbers,
                       string_id name)
{
    buffer_printf(writer->out, "%s=", field);
    if (name) {
        struct map_entry *entry = map_insert(numbers, name);
        bool is_new = !entry->number;
        entry->number = is_new ? numbers->count : entry->number;
        buffer_printf(writer->out, "(%" PRIu64 ")%s%s", entry->number, is_new ? " " : "",
                      is_new ? profile_string(writer->graph.view->profile, name) : "");
    }
    buffer_add_char(writer->out, '\n');
}

/* Relative to the previous address, where that is shorter. */
static struct figure spell_address(const struct code_place *previous, uint64_t address)
{
    struct figure absolute;
    struct figure relative = {"*"};
    snprintf(absolute.text, sizeof absolute.text, "0x%" PRIx64, address);
    if (previous && previous->address != address)
        snprintf(relative.text, sizeof relative.text, "%+" PRId64,
                 (int64_t)(address - previous->address));
    return previous && strlen(relative.text) < strlen(absolute.text) ? relative : absolute;
}

static const struct code_place *place_of(const struct graph *graph, uint32_t node)
{
    return &graph->places.all.items[graph->nodes.items[node].place];
}

/* Readers merge functions of one name and file, so those that differ get "[1/2]" and so on. */
static void name_callees(struct callgrind *writer)
{
    struct graph *graph = &writer->graph;
    struct profile *profile = graph->view->profile;
    CLEANUP(map_deinit) struct map counts = {0};
    CLEANUP(map_deinit) struct map ordinals = {0};
    for (int pass = 0; pass < 2; pass++) {
        vector_each (node, &graph->shown) {
            const struct code_place *place = place_of(graph, *node);
            uint64_t shared = map_key_pair(place->file, place->name);
            uint64_t caller = graph->tree.nodes.count ? graph->tree.nodes.items[*node].parent : 0;
            uint64_t identity[] = {shared, place->binary, (uint64_t)place->start_line, caller};
            struct map_entry *ordinal =
                map_insert(&ordinals, hash_bytes(identity, sizeof identity));
            struct map_entry *count = map_insert(&counts, shared);
            if (!ordinal->number)
                ordinal->number = ++count->number;
            writer->callee_names[*node] = place->name;
            if (pass && count->number > 1) {
                AUTO_FREE char *name = format_string("%s [%" PRIu64 "/%" PRIu64 "]",
                                                     profile_string(profile, place->name),
                                                     ordinal->number, count->number);
                writer->callee_names[*node] = profile_intern(profile, name);
            }
        }
    }
}

static void write_node(struct callgrind *writer, uint32_t index, const struct code_place *previous)
{
    const struct graph *graph = &writer->graph;
    const struct graph_node *node = &graph->nodes.items[index];
    const struct code_place *place = place_of(graph, index);
    if (!previous || previous->binary != place->binary || previous->file != place->file ||
        previous->name != place->name) {
        buffer_add_char(writer->out, '\n');
        write_name(writer, "ob", &writer->binaries, place->binary);
        write_name(writer, "fl", &writer->files, place->file);
        write_name(writer, "fn", &writer->names, place->name);
    }
    buffer_printf(writer->out, "%s %" PRId64 " %" PRId64 "\n",
                  spell_address(previous, place->address).text, place->line,
                  view_whole_units(graph->view, weight_value(node->flat)));
    for (uint32_t i = 0; i < node->out_count; i++) {
        const struct graph_edge *edge = graph_edge_out(graph, node, i);
        const struct code_place *callee = place_of(graph, edge->to);
        write_name(writer, "cfl", &writer->files, callee->file);
        write_name(writer, "cfn", &writer->names, writer->callee_names[edge->to]);
        /* Samples do not say how many calls there were. */
        buffer_printf(writer->out, "calls=0 %s %" PRId64 "\n* * %" PRId64 "\n",
                      spell_address(previous, callee->address).text, callee->line,
                      view_whole_units(graph->view, edge->weight.sum));
    }
}

struct error *write_callgrind(struct view *view, struct buffer *out)
{
    struct callgrind writer = {.out = out};
    graph_init(&writer.graph, view, GRAPH_BY_BINARY | GRAPH_MAY_BE_TREE);
    graph_trim(&writer.graph);
    graph_choose_unit(&writer.graph, true);
    AUTO_FREE string_id *callee_names = must_calloc(writer.graph.nodes.count, sizeof *callee_names);
    writer.callee_names = callee_names;
    name_callees(&writer);
    buffer_printf(out, "positions: instr line\nevents: %s(%s)\n", view_type_name(view).text,
                  view->output_unit);
    const struct code_place *previous = NULL;
    vector_each (node, &writer.graph.shown) {
        write_node(&writer, *node, previous);
        previous = place_of(&writer.graph, *node);
    }
    map_deinit(&writer.binaries);
    map_deinit(&writer.files);
    map_deinit(&writer.names);
    graph_deinit(&writer.graph);
    return NULL;
}
