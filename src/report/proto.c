#include "profile/proto.h"
#include "base/gzip.h"
#include "report/writers.h"

static void write_compressed(const struct profile *profile, struct buffer *out)
{
    AUTO_BUFFER struct buffer message = {0};
    proto_write(profile, &message);
    gzip_compress(buffer_text(&message), out);
}

struct error *write_proto(struct view *view, struct buffer *out)
{
    vector_each (value, &view->profile->values)
        *value = view_divided(view, *value);
    write_compressed(view->profile, out);
    return NULL;
}
