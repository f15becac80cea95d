#include "capture/metrics/usage_meter.h"

#include "base/clock.h"
#include "capture/processes/proc_files.h"

enum {
    MANY_THREADS = 128 /* each takes about 15 µs to read */
};

static double share(uint64_t part, uint64_t rest)
{
    return part + rest ? (double)part / (double)(part + rest) : 0;
}

/* /proc's 10 ms ticks are too coarse, so they only split the exact total into user and system. */
static void refine_cpu_time(struct usage_meter *meter, pid_t pid, struct process_usage *usage)
{
    uint64_t total = (uint64_t)proc_cpu_clock_ns(pid) ?: usage->user_ns + usage->system_ns;
    uint64_t counted = meter->user_ns + meter->system_ns;
    uint64_t added = total > counted ? total - counted : 0;
    uint64_t user = usage->user_ns - meter->user_ticks_ns;
    uint64_t system = usage->system_ns - meter->system_ticks_ns;
    double in_system =
        user + system ? share(system, user) : share(usage->system_ns, usage->user_ns);
    uint64_t added_system = LESSER((uint64_t)((double)added * in_system), added);
    meter->user_ticks_ns = usage->user_ns;
    meter->system_ticks_ns = usage->system_ns;
    usage->user_ns = meter->user_ns += added - added_system;
    usage->system_ns = meter->system_ns += added_system;
}

/* A thread that calls exec takes the first one's id, so a count can seem to fall. */
static uint32_t rise(uint64_t now, uint64_t before)
{
    uint32_t change = (uint32_t)(now - before);
    return change > INT32_MAX ? 0 : change;
}

/* By thread, as a plain sum would fall whenever one ends. */
static void count_switches(struct usage_meter *meter, pid_t pid, struct sleep_witness witness,
                           uint64_t thread_count)
{
    AUTO_VECTOR u32_vector tids = {0};
    int64_t now_ns = monotonic_ns();
    /* Only a full listing forgets the threads that have ended. */
    bool is_partial = meter->counted_ns && thread_count > MANY_THREADS &&
                      meter->threads.count < 2 * thread_count && witness.list_awake &&
                      witness.list_awake(witness.context, pid, meter->counted_ns, &tids);
    if (!is_partial)
        proc_list_threads(pid, &tids);
    struct map current = {0};
    vector_each (tid, &tids) {
        struct proc_switches now;
        if (!proc_read_switches(pid, (pid_t)*tid, &now))
            continue;
        const struct map_entry *known = map_find(&meter->threads, *tid);
        uint64_t before = known ? known->number : 0;
        meter->voluntary_switches += rise(now.voluntary, before >> 32);
        meter->involuntary_switches += rise(now.involuntary, before);
        map_insert(is_partial ? &meter->threads : &current, *tid)->number =
            map_key_pair((uint32_t)now.voluntary, (uint32_t)now.involuntary);
    }
    meter->counted_ns = now_ns;
    if (is_partial)
        return;
    map_deinit(&meter->threads);
    meter->threads = current;
}

void usage_meter_complete(struct usage_meter *meter, pid_t pid, struct sleep_witness witness,
                          struct process_usage *usage)
{
    uint64_t ran_before_ns = meter->user_ns + meter->system_ns;
    refine_cpu_time(meter, pid, usage);
    process_usage_read_files(pid, usage);
    /* A process that has not run has not switched. */
    if (!meter->counted_ns || meter->user_ns + meter->system_ns != ran_before_ns)
        count_switches(meter, pid, witness, usage->threads);
    usage->voluntary_switches = meter->voluntary_switches;
    usage->involuntary_switches = meter->involuntary_switches;
}

void usage_meter_deinit(struct usage_meter *meter)
{
    map_deinit(&meter->threads);
}
