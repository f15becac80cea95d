#include "report/places.h"

#include <inttypes.h>

#include "report/source_path.h"

static uint32_t add_place(struct places *places, const struct code_place *place)
{
    uint64_t hash = hash_bytes(place, sizeof *place);
    id_index_each (candidate, &places->index, hash)
        if (memcmp(&places->all.items[candidate.id], place, sizeof *place) == 0)
            return candidate.id;
    id_index_add(&places->index, hash, places->all.count);
    vector_push(&places->all, *place);
    return (uint32_t)places->all.count - 1;
}

/* Each function's file as the report shows it. To free. */
static string_id *shown_files(const struct view *view)
{
    struct profile *profile = view->profile;
    string_id *files = must_calloc(profile->functions.count, sizeof *files);
    AUTO_FREE string_id *known = must_calloc(string_table_size(&profile->strings), sizeof *known);
    for (size_t i = 0; view->settings.granularity != BY_FUNCTION && i < profile->functions.count;
         i++) {
        string_id file = profile->functions.items[i].file;
        if (file && !known[file]) {
            AUTO_FREE char *shown =
                source_path_shown(profile_string(profile, file), &view->settings);
            known[file] = profile_intern(profile, shown);
        }
        files[i] = known[file];
    }
    return files;
}

static struct code_place place_of_line(const struct view *view, const struct line *line,
                                       string_id file)
{
    const struct report_settings *settings = &view->settings;
    const struct function *function = line_function(view->profile, line);
    bool by_line = settings->granularity >= BY_LINE;
    bool by_column =
        settings->show_columns || (settings->granularity == BY_ADDRESS && !settings->no_inlines);
    return (struct code_place){
        .name = settings->granularity == BY_FILE ? 0 : function->name,
        .file = file,
        .line = by_line ? line->line : 0,
        .column = by_line && by_column ? line->column : 0,
    };
}

void places_init(struct places *places, const struct view *view, bool by_binary)
{
    struct profile *profile = view->profile;
    *places = (struct places){.profile = profile};
    AUTO_FREE string_id *files = shown_files(view);
    vector_each (location, &profile->locations) {
        vector_push(&places->starts, (uint32_t)places->steps.count);
        uint64_t address = view->settings.granularity == BY_ADDRESS ? location->address : 0;
        string_id binary = location_file(profile, location);
        if (!location->line_count)
            vector_push(&places->steps, add_place(places, &(struct code_place){.address = address,
                                                                               .binary = binary}));
        for (uint32_t i = location->line_count; i--;) {
            const struct line *line = &location_lines(profile, location)[i];
            struct code_place place = place_of_line(view, line, files[line->function]);
            place.address = address;
            if (by_binary || !place.name) {
                place.binary = binary;
                place.start_line = line_function(profile, line)->start_line;
            }
            vector_push(&places->steps, add_place(places, &place));
            if (view->settings.no_inlines)
                break;
        }
    }
    vector_push(&places->starts, (uint32_t)places->steps.count);
    vector_append(&places->steps, (uint32_t[STEP_PADDING]){0}, STEP_PADDING);
    memset(vector_extend(&places->titles, places->all.count), 0,
           places->all.count * sizeof(const char *));
}

static const char *make_title(struct places *places, const struct code_place *place)
{
    const struct profile *profile = places->profile;
    if (place->name && !place->address && !place->file && !place->line)
        return profile_string(profile, place->name);
    AUTO_BUFFER struct buffer title = {0};
    if (place->address)
        buffer_printf(&title, "%016" PRIx64 " ", place->address);
    if (place->name)
        buffer_printf(&title, "%s ", profile_string(profile, place->name));
    if (place->line) {
        buffer_printf(&title, "%s:%" PRId64, profile_string(profile, place->file), place->line);
        if (place->column)
            buffer_printf(&title, ":%" PRId64, place->column);
    } else if (place->file) {
        buffer_add_text(&title, profile_text(profile, place->file));
    } else if (place->name) {
        title.count--;
    } else if (place->binary) {
        buffer_printf(&title, "[%s]", path_base(profile_string(profile, place->binary)));
    } else {
        buffer_add_string(&title, "<unknown>");
    }
    return arena_strndup(&places->arena, title.items, title.count);
}

const char *places_title(struct places *places, uint32_t place)
{
    if (!places->titles.items[place])
        places->titles.items[place] = make_title(places, &places->all.items[place]);
    return places->titles.items[place];
}

int places_compare(struct places *places, uint32_t a, uint32_t b)
{
    int order = strcmp(places_title(places, a), places_title(places, b));
    const struct code_place *first = &places->all.items[a];
    const struct code_place *second = &places->all.items[b];
    if (!order)
        order = COMPARE(first->start_line, second->start_line);
    if (!order)
        order = strcmp(profile_string(places->profile, first->binary),
                       profile_string(places->profile, second->binary));
    return order ? order : COMPARE(a, b);
}

void places_gather(const struct places *places, const uint32_t *by_step,
                   const struct sample *sample, u32_vector *stack)
{
    const uint32_t *frames = sample_frames(places->profile, sample);
    const uint32_t *starts = places->starts.items;
    stack->count = 0;
    vector_reserve(stack, (size_t)sample->depth * STEP_PADDING);
    uint32_t *next = stack->items;
    /* Each frame is looked up a turn early, so that its loads need not wait for the store. */
    const uint32_t *upcoming = sample->depth ? starts + frames[sample->depth - 1] : starts;
    for (uint32_t i = sample->depth; i--;) {
        uint32_t first = upcoming[0];
        uint32_t count = upcoming[1] - first;
        upcoming = starts + frames[i - (i > 0)];
        /* Copying a fixed amount spares a branch that no processor could predict. */
        memcpy(next, by_step + first, STEP_PADDING * sizeof *next);
        if (count > STEP_PADDING) {
            stack->count = (size_t)(next - stack->items);
            vector_reserve(stack, count + (size_t)i * STEP_PADDING);
            next = memcpy(stack->items + stack->count, by_step + first, count * sizeof *next);
        }
        next += count;
    }
    stack->count = (size_t)(next - stack->items);
}

void places_deinit(struct places *places)
{
    vector_free(&places->all);
    id_index_deinit(&places->index);
    vector_free(&places->titles);
    arena_deinit(&places->arena);
    vector_free(&places->starts);
    vector_free(&places->steps);
}
