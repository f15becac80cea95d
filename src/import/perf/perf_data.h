/* perf.data, which is replayed through the recorder's own collector and unwinder. */
#pragma once

#include "recording/import_job.h"

bool perf_data_starts(struct text bytes);
struct error *perf_data_convert(struct import_job *job);
