#include "capture/samplers.h"

void samplers_use_perf(struct recorder *recorder)
{
    if (recorder->options->cpu_period_ns)
        accounting_open_stream(&recorder->collector, "perf", recorder->options->cpu_period_ns);
    perf_source_open_streams(&recorder->perf, &recorder->collector);
    recorder->collector.hears_of_execs = true;
    recorder->accounting.kernel_is_sampled = !recorder->perf.events.attributes.exclude_kernel;
}

struct error *samplers_use_ptrace(struct recorder *recorder, const char *refusal)
{
    const struct record_options *options = recorder->options;
    TRY(ptrace_source_init(&recorder->ptrace, &recorder->collector, options->ptrace_period_ns,
                           false));
    accounting_open_stream(&recorder->collector, "ptrace", options->cpu_period_ns);
    recorder->accounting.kernel_is_sampled = true;
    AUTO_FREE char *line = refusal ? format_string("using the ptrace sampler: %s", refusal) : NULL;
    if (line)
        recorder->listener->say(line);
    return NULL;
}

bool samplers_do_without(struct recorder *recorder, const char *cause)
{
    const struct record_options *options = recorder->options;
    if (options->sampler != SAMPLER_AUTO || !options->wait_period_ns)
        return false;
    AUTO_FREE char *notice = format_string("CPU time has no stacks: %s", cause);
    collector_notice_about(&recorder->collector, AFFECTS_CPU, notice);
    accounting_open_stream(&recorder->collector, NO_SAMPLER, options->cpu_period_ns);
    recorder->accounting.kernel_is_sampled = true;
    return true;
}
