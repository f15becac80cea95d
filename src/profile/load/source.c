#include "profile/load/source.h"

#include "recording/pieces.h"

struct error *source_open(struct input *input, const char *const *names, size_t count,
                          struct source_opening opening)
{
    if (count == 1 && source_is_url(*names)) {
        TRY(fetch_url(*names, opening.fetch, opening.announce, &input->copy));
        input->bytes = buffer_text(&input->copy);
    } else {
        TRY(pieces_open(input, names, count, opening.check));
    }
    return import_convert(input, *names, opening.depth);
}
