#include "web/profiles.h"

#include <inttypes.h>

#include "profile/names.h"
#include "report/report.h"

enum {
    MOST_FRAMES_KEPT = 8 << 20 /* a profile with more makes way for the next */
};

#define SETTING(name) offsetof(struct report_settings, name)

/* What a URL may set. Paths are not among them. */
static const struct {
    const char *name;
    size_t offset;
} text_settings[] = {
    {"sample_index", SETTING(sample_index)},
    {"focus", SETTING(filters.focus)},
    {"ignore", SETTING(filters.ignore)},
    {"hide", SETTING(filters.hide)},
    {"show", SETTING(filters.show)},
    {"show_from", SETTING(filters.show_from)},
    {"prune_from", SETTING(filters.prune_from)},
    {"tagfocus", SETTING(filters.tag_focus)},
    {"tagignore", SETTING(filters.tag_ignore)},
    {"tagroot", SETTING(tag_root)},
    {"tagleaf", SETTING(tag_leaf)},
};

static const char **text_setting(struct report_settings *settings, size_t index)
{
    return (const char **)((char *)settings + text_settings[index].offset);
}

static void forget_view(struct chosen_view *chosen)
{
    flame_stacks_deinit(&chosen->flame);
    view_deinit(&chosen->view);
    profile_deinit(&chosen->profile);
    warnings_deinit(&chosen->warnings);
    arena_deinit(&chosen->text);
    free(chosen->key);
    *chosen = (struct chosen_view){0};
}

static bool is_same_choice(const struct profile_choice *a, const struct profile_choice *b)
{
    return a->has_bases == b->has_bases && a->source == b->source && a->against == b->against &&
           a->parse.keep_runtime == b->parse.keep_runtime &&
           a->parse.window.from_ns == b->parse.window.from_ns &&
           a->parse.window.to_ns == b->parse.window.to_ns &&
           a->parse.in_use_at.kind == b->parse.in_use_at.kind;
}

static void forget_profile(struct kept_profile *kept)
{
    profile_deinit(&kept->profile);
    warnings_deinit(&kept->warnings);
    kept->used_at = 0;
}

static struct error *find_profile(struct profiles *profiles, struct profile_choice choice,
                                  struct kept_profile **result)
{
    struct kept_profile *oldest = profiles->kept;
    for (struct kept_profile *kept = oldest; kept < profiles->kept + KEPT_PROFILES; kept++) {
        if (kept->used_at && is_same_choice(&kept->choice, &choice)) {
            kept->used_at = ++profiles->uses;
            *result = kept;
            return NULL;
        }
        oldest = kept->used_at < oldest->used_at ? kept : oldest;
    }
    forget_view(&profiles->last);
    forget_profile(oldest);
    for (struct kept_profile *kept = profiles->kept; kept < profiles->kept + KEPT_PROFILES; kept++)
        if (kept->profile.frames.count > MOST_FRAMES_KEPT)
            forget_profile(kept);
    struct load_options load = profiles->load;
    load.parse = choice.parse;
    load.bases.count = choice.has_bases ? load.bases.count : 0;
    if (choice.source)
        load.sources = (source_vector){&profiles->choices.items[choice.source - 1], 1};
    if (choice.against) {
        load.bases = (source_vector){&profiles->choices.items[choice.against - 1], 1};
        load.is_diff_base = true;
    }
    *result = oldest;
    TRY(profile_load(&oldest->profile, &load, &oldest->warnings));
    oldest->choice = choice;
    oldest->used_at = ++profiles->uses;
    return NULL;
}

static struct profile_choice first_choice(const struct profiles *profiles)
{
    return (struct profile_choice){profiles->load.parse, profiles->load.bases.count > 0};
}

struct error *profiles_init(struct profiles *profiles, const struct load_options *load,
                            const struct report_settings *settings, struct warnings *warnings)
{
    *profiles = (struct profiles){.load = *load, .settings = settings};
    struct kept_profile *kept;
    struct error *error = find_profile(profiles, first_choice(profiles), &kept);
    vector_each (line, &kept->warnings.lines)
        warnings_add(warnings, "%s", *line);
    /* The cache has only the first piece of each recording. */
    vector_each (source, &load->sources)
        if (map_find(&load->cache->inputs, (uintptr_t)*source))
            vector_push(&profiles->choices, *source);
    profiles->choices.count *= profiles->choices.count > 1;
    size_t index;
    return error ?: profile_find_sample_type(&kept->profile, settings->sample_index, &index);
}

static struct profile_choice read_choice(const struct profiles *profiles, struct question *question)
{
    struct profile_choice choice = first_choice(profiles);
    struct parse_options *parse = &choice.parse;
    choice.has_bases &= question_flag(question, "diff", true);
    choice.source =
        (size_t)question_number(question, "source", 0, (int64_t)profiles->choices.count, 0);
    choice.against =
        (size_t)question_number(question, "against", 0, (int64_t)profiles->choices.count, 0);
    parse->keep_runtime = question_flag(question, "runtime", parse->keep_runtime);
    if (question_text(question, "from", NULL) || question_text(question, "to", NULL)) {
        int64_t from_ns = question_number(question, "from", -FARTHEST_NS, FARTHEST_NS, 0);
        int64_t to_ns = question_number(question, "to", from_ns + 1, FARTHEST_NS, 0);
        parse->window = (struct time_window){GREATER(from_ns, 0), to_ns < 0 ? 1 : to_ns};
        if (parse->in_use_at.kind == AT_TIME)
            parse->in_use_at = (struct heap_moment){0};
    }
    bool was_at_peak = parse->in_use_at.kind == AT_PEAK;
    if (question_flag(question, "peak", was_at_peak) != was_at_peak)
        parse->in_use_at = (struct heap_moment){was_at_peak ? AT_WINDOW_END : AT_PEAK};
    return choice;
}

static struct error *make_view(struct chosen_view *chosen, const struct profile *whole,
                               struct report_settings settings, unsigned traits, int64_t request)
{
    for (size_t i = 0; i < COUNT_OF(text_settings); i++) {
        const char **text = text_setting(&settings, i);
        *text = *text ? arena_strndup(&chosen->text, *text, strlen(*text)) : NULL;
    }
    profile_init_copy(&chosen->profile, whole);
    /* The page's filters are made from names as it shows them. */
    profile_escape_strings(&chosen->profile, true);
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    AUTO_FREE char *condition = format_string("request=%" PRId64 "id", request);
    TRY(request ? profile_filter_by_tag(&chosen->profile, condition, true, &unsaid) : NULL);
    return report_view_init(&chosen->view, traits, &chosen->profile, &settings, &chosen->warnings);
}

static void describe_view(const struct view *view, struct json_writer *out)
{
    json_add_string(out, "type", view_type_name(view).text);
    json_add_figure(out, "total", view_figure(view, view->total).text);
    json_add_flag(out, "has_total", view->total);
    struct weight shown = {0};
    bool has_samples = false;
    vector_each (sample, &view->profile->samples) {
        weight_add(&shown, view_weight(view, sample));
        has_samples |= view_weight(view, sample).sum != 0;
    }
    json_add_figure(out, "shown", view_figure(view, weight_value(shown)).text);
    json_add_flag(out, "has_samples", has_samples);
    if (view->idle.value) {
        json_add_figure(out, "idle", view_figure(view, view->idle.value).text);
        json_add_unsigned(out, "idle_threads", view->idle.has_goroutines ? 0 : view->idle.threads);
    }
}

struct error *profiles_choose(struct profiles *profiles, struct question *question, unsigned traits,
                              struct chosen_view **result)
{
    struct profile_choice choice = read_choice(profiles, question);
    int64_t request = question_number(question, "request", 1, INT64_MAX, 0);
    TRY(TAKE(question->error));
    struct kept_profile *kept;
    TRY(find_profile(profiles, choice, &kept));
    struct report_settings settings = *profiles->settings;
    AUTO_BUFFER struct buffer key = {0};
    settings.keeps_idle = question_flag(question, "idle", settings.keeps_idle);
    buffer_printf(&key, "%td %u %d %" PRId64, kept - profiles->kept, traits, settings.keeps_idle,
                  request);
    for (size_t i = 0; i < COUNT_OF(text_settings); i++) {
        const char **text = text_setting(&settings, i);
        *text = question_text(question, text_settings[i].name, *text);
        buffer_printf(&key, " %zu %s", strlen(*text ?: ""), *text ?: "");
    }
    struct chosen_view *chosen = *result = &profiles->last;
    if (!chosen->key || strcmp(chosen->key, buffer_string(&key)) != 0) {
        forget_view(chosen);
        TRY(make_view(chosen, &kept->profile, settings, traits, request));
        chosen->key = buffer_release(&key);
    }
    question_add_notices(question, &kept->warnings);
    question_add_notices(question, &chosen->warnings);
    describe_view(&chosen->view, question->out);
    json_add_flag(question->out, "has_base", choice.has_bases || choice.against);
    return NULL;
}

struct error *answer_summary(struct profiles *profiles, struct question *question)
{
    struct json_writer *out = question->out;
    struct kept_profile *kept;
    struct profile_choice choice = first_choice(profiles);
    TRY(find_profile(profiles, choice, &kept));
    const struct profile *profile = &kept->profile;
    struct report_settings settings = *profiles->settings;
    size_t index;
    TRY(profile_find_sample_type(profile, settings.sample_index, &index));
    settings.sample_index = profile_string(profile, profile->sample_types.items[index].type);

    json_add_string(out, "source", path_base(*profiles->load.sources.items));
    json_add_unsigned(out, "source_count", profiles->load.sources.count);
    json_add_string(out, "base", choice.has_bases ? path_base(*profiles->load.bases.items) : "");
    string_id program = profile->mappings.count ? profile->mappings.items->file : 0;
    json_add_string(out, "program", path_base(profile_string(profile, program)));
    json_add_number(out, "duration_ns", profile->duration_ns);
    json_add_number(out, "time_ms", profile->time_ns / 1000000);
    json_add_flag(out, "is_recording",
                  source_cache_recording(profiles->load.cache, &profiles->load));
    json_open(out, "types", '[');
    vector_each (type, &profile->sample_types)
        json_add_text(out, NULL, profile_text(profile, type->type));
    json_close(out);
    json_open(out, "sampled_types", '[');
    for (size_t type = 0; type < profile->sample_types.count; type++) {
        size_t at = type;
        while (at < profile->values.count && !profile->values.items[at])
            at += profile->sample_types.count;
        if (at < profile->values.count)
            json_add_text(out, NULL, profile_text(profile, profile->sample_types.items[type].type));
    }
    json_close(out);
    json_open(out, "choices", '[');
    vector_each (source, &profiles->choices)
        json_add_string(out, NULL, question->exchange ? *source : path_base(*source));
    json_close(out);
    json_open(out, "defaults", '{');
    for (size_t i = 0; i < COUNT_OF(text_settings); i++)
        json_add_string(out, text_settings[i].name, *text_setting(&settings, i) ?: "");
    json_add_string(out, "runtime", choice.parse.keep_runtime ? "1" : "0");
    json_add_string(out, "idle", settings.keeps_idle ? "1" : "0");
    json_add_string(out, "peak", choice.parse.in_use_at.kind == AT_PEAK ? "1" : "0");
    json_add_string(out, "sort", settings.sort == SORT_CUM ? "cum" : "flat");
    if (settings.node_count > 0)
        buffer_printf(json_begin_value(out, "nodecount"), "\"%" PRId64 "\"", settings.node_count);
    struct time_window window = choice.parse.window;
    if (window.from_ns)
        buffer_printf(json_begin_value(out, "from"), "\"%" PRId64 "\"", window.from_ns);
    if (window.to_ns)
        buffer_printf(json_begin_value(out, "to"), "\"%" PRId64 "\"", window.to_ns);
    json_close(out);
    return NULL;
}

void profiles_deinit(struct profiles *profiles)
{
    forget_view(&profiles->last);
    vector_free(&profiles->choices);
    for (size_t i = 0; i < KEPT_PROFILES; i++)
        forget_profile(&profiles->kept[i]);
}
