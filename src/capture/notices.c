#include "capture/collector.h"

void collector_notice(struct collector *collector, const char *notice)
{
    size_t known = collector->warnings.lines.count;
    warnings_add(&collector->warnings, "%s", notice);
    if (collector->warnings.lines.count > known)
        batch_add_notice(collector->batch, vector_last(&collector->warnings.lines));
}
