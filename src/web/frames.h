/* How the page's questions name frames: by identity in an action, and by title in a search. */
#pragma once

#include "report/places.h"
#include "web/question.h"

/* What a filter matches it by: its function, whatever else its title shows. Empty for a file. */
NEVER_NULL const char *frame_identity(struct places *places, uint32_t place);
/* For each place, whether the question's search finds it; NULL if there is no search. To free. */
struct error *search_frames(const struct question *question, struct places *places, bool **matches);
