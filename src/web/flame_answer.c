/* The boxes of a flame graph that are wide enough to see at one zoom. */
#include <inttypes.h>
#include <math.h>

#include "report/report.h"
#include "web/frames.h"
#include "web/profiles.h"

#define NARROWEST_PIXELS 0.75

enum {
    DEEPEST = 400 /* a canvas can be only so tall */
};

struct flame_writer {
    struct flame_stacks *stacks;
    struct json_writer *out;
    uint64_t *title_hashes; /* for each place; 0 until it is needed */
    bool *matches;          /* likewise; NULL without a search */
    struct map name_ids;    /* by place, from 1 */
    u32_vector named;       /* those places */
    double whole;           /* the size of the box that is zoomed to */
    double narrowest;
    size_t hidden;
};

struct placed_box {
    struct flame_group group;
    uint64_t path;
    uint32_t depth;
    double start;
};

/* A path names a box in a URL, and means the same under other filters. */
static uint64_t extend_path(const struct flame_writer *writer, uint64_t path, uint32_t place)
{
    uint64_t *title = &writer->title_hashes[place];
    if (!*title) {
        const char *text = places_title(&writer->stacks->places, place);
        *title = hash_bytes(text, strlen(text));
    }
    return hash_pair(path, *title) >> 16;
}

/* The places from the root to the box with that path. False if there is none. */
static bool find_path(const struct flame_writer *writer, uint64_t wanted, u32_vector *places)
{
    vector_each (known, &writer->stacks->all) {
        struct flame_stack stack = *known;
        uint64_t path = 0;
        places->count = 0;
        while (path != wanted && flame_stack_advance(writer->stacks, &stack) != NO_PLACE) {
            path = extend_path(writer, path, stack.place);
            vector_push(places, stack.place);
        }
        if (path == wanted && stack.weight.sum)
            return true;
    }
    places->count = 0;
    return !wanted;
}

static void write_box(struct flame_writer *writer, struct placed_box box, double width)
{
    struct json_writer *out = writer->out;
    const struct view *view = writer->stacks->view;
    struct map_entry *name = map_insert(&writer->name_ids, box.group.place);
    if (!name->number) {
        vector_push(&writer->named, box.group.place);
        name->number = writer->named.count;
    }
    json_open(out, NULL, '[');
    buffer_printf(json_begin_value(out, NULL), "\"%" PRIx64 "\"", box.path);
    json_add_unsigned(out, NULL, name->number - 1);
    json_add_unsigned(out, NULL, box.depth);
    json_add_real(out, NULL, box.start);
    json_add_real(out, NULL, width);
    json_add_figure(out, NULL, view_figure(view, weight_value(box.group.cum)).text);
    json_add_figure(out, NULL, view_percent(view, weight_value(box.group.cum)).text);
    json_add_real(out, NULL,
                  fmax((double)box.group.cum.sum / (double)GREATER(box.group.size, 1), -1));
    json_close(out);
}

/* Writes the boxes above the one that is zoomed to, and returns that. */
static struct placed_box descend(struct flame_writer *writer, struct flame_group root,
                                 const u32_vector *places)
{
    struct placed_box box = {.group = root};
    AUTO_VECTOR flame_group_vector children = {0};
    for (size_t i = 0; i < places->count; i++) {
        if (!i || places->count - i <= DEEPEST / 2) {
            write_box(writer, box, 1);
            box.depth++;
        }
        children.count = 0;
        flame_stacks_split(writer->stacks, box.group, &children);
        vector_each (child, &children)
            box.group = child->place == places->items[i] ? *child : box.group;
        box.path = extend_path(writer, box.path, places->items[i]);
    }
    return box;
}

/* Also of boxes that are too narrow to send. One inside another adds nothing. */
static struct weight sum_matches(const struct flame_writer *writer, struct flame_group top)
{
    struct weight matched = {0};
    for (uint32_t i = top.first; i < top.first + top.count; i++) {
        struct flame_stack stack = writer->stacks->all.items[i];
        uint32_t place =
            top.place == NO_PLACE ? flame_stack_advance(writer->stacks, &stack) : top.place;
        while (place != NO_PLACE && !writer->matches[place])
            place = flame_stack_advance(writer->stacks, &stack);
        if (place != NO_PLACE)
            weight_add(&matched, stack.weight);
    }
    return matched;
}

static void write_boxes(struct flame_writer *writer, struct placed_box top)
{
    AUTO_VECTOR VECTOR(struct placed_box) pending = {0};
    AUTO_VECTOR flame_group_vector children = {0};
    vector_push(&pending, top);
    while (pending.count) {
        struct placed_box box = pending.items[--pending.count];
        size_t first_child = pending.count;
        write_box(writer, box, (double)box.group.size / writer->whole);
        children.count = 0;
        flame_stacks_split(writer->stacks, box.group, &children);
        vector_each (child, &children) {
            double width = (double)child->size / writer->whole;
            if (width >= writer->narrowest && box.depth < DEEPEST)
                vector_push(&pending, {.group = *child,
                                       .path = extend_path(writer, box.path, child->place),
                                       .depth = box.depth + 1,
                                       .start = box.start});
            else
                writer->hidden += child->size > 0;
            box.start += width;
        }
        /* The leftmost is to be written next. */
        for (size_t low = first_child, high = pending.count; low + 1 < high; low++, high--) {
            struct placed_box swapped = pending.items[low];
            pending.items[low] = pending.items[high - 1];
            pending.items[high - 1] = swapped;
        }
    }
}

static void write_names(const struct flame_writer *writer)
{
    struct places *places = &writer->stacks->places;
    json_open(writer->out, "names", '[');
    vector_each (place, &writer->named) {
        bool is_root = *place == NO_PLACE;
        json_open(writer->out, NULL, '[');
        json_add_string(writer->out, NULL, is_root ? "all" : places_title(places, *place));
        json_add_flag(writer->out, NULL, !is_root && writer->matches && writer->matches[*place]);
        if (!is_root && strcmp(frame_identity(places, *place), places_title(places, *place)) != 0)
            json_add_string(writer->out, NULL, frame_identity(places, *place));
        json_close(writer->out);
    }
    json_close(writer->out);
}

struct error *answer_flame(struct profiles *profiles, struct question *question)
{
    enum flame_direction direction =
        question_flag(question, "invert", false) ? FROM_LEAVES : FROM_ROOTS;
    int64_t pixels = question_number(question, "width", 1, WIDEST_CANVAS, USUAL_CANVAS);
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, REPORT_RANKS, &chosen));
    struct flame_stacks *stacks = &chosen->flame;
    if (!stacks->view)
        flame_stacks_init(stacks, &chosen->view);
    AUTO_FREE bool *matches = NULL;
    TRY(search_frames(question, &stacks->places, &matches));

    struct json_writer *out = question->out;
    AUTO_FREE uint64_t *title_hashes =
        must_calloc(stacks->places.all.count + 1, sizeof *title_hashes);
    struct flame_writer writer = {.stacks = stacks,
                                  .out = out,
                                  .title_hashes = title_hashes,
                                  .matches = matches,
                                  .narrowest = NARROWEST_PIXELS / (double)pixels};
    struct flame_group root = flame_stacks_root(stacks, direction);
    AUTO_VECTOR u32_vector above = {0};
    if (!find_path(&writer, strtoull(question_text(question, "zoom", ""), NULL, 16), &above))
        warnings_add(&question->notices, "the frame that was zoomed to has no samples here");
    json_open(out, "boxes", '[');
    struct placed_box top = descend(&writer, root, &above);
    int64_t matched = matches ? weight_value(sum_matches(&writer, top.group)) : 0;
    writer.whole = (double)top.group.size;
    if (top.group.size)
        write_boxes(&writer, top);
    json_close(out);
    write_names(&writer);
    json_add_unsigned(out, "hidden", writer.hidden);
    json_add_unsigned(out, "zoom_depth", top.depth);
    json_add_flag(out, "has_losses", stacks->is_difference);
    if (matches) {
        json_add_figure(out, "matched", view_figure(&chosen->view, matched).text);
        json_add_figure(out, "matched_share", view_percent(&chosen->view, matched).text);
    }
    map_deinit(&writer.name_ids);
    vector_free(&writer.named);
    return NULL;
}
