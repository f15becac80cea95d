#include "web/frames.h"

#include "base/regex.h"

const char *frame_identity(struct places *places, uint32_t place)
{
    const struct code_place *found = &places->all.items[place];
    return found->name || found->file || found->address
               ? profile_string(places->profile, found->name)
               : places_title(places, place);
}

struct error *search_frames(const struct question *question, struct places *places, bool **matches)
{
    const char *text = question_text(question, "search", "");
    *matches = NULL;
    if (!*text)
        return NULL;
    *matches = must_calloc(places->all.count + 1, sizeof **matches);
    /* As an expression, a pasted `[kernel]` would match nearly everything. */
    bool is_name = false;
    for (uint32_t place = 0; strpbrk(text, "[(*+?\\|${") && place < places->all.count; place++)
        is_name |= (*matches)[place] = strcmp(text, places_title(places, place)) == 0 ||
                                       strcmp(text, frame_identity(places, place)) == 0;
    if (is_name)
        return NULL;
    AUTO_REGEX struct regex *search = NULL;
    TRY(error_wrap(regex_create(text, &search), "search"));
    for (uint32_t place = 0; place < places->all.count; place++)
        (*matches)[place] = regex_matches(search, text_of(places_title(places, place)));
    return regex_check(search);
}
