#include "daemon/host/openmp.h"

#include "base/parallel.h"
#include "engine/engine.h"

#include <pthread.h>
#include <string.h>

/* In rounds of about 20 ns. Within a turn the engine's team waits in its own way, so the default covers only
 * the barrier at a turn's end. This spinning does not yield, so the event loop can be woken behind it: 3,000
 * rounds held each reply up by 80 us. */
enum {
    DEFAULT_SPINS = 300,
    MAX_SPINS = 300000,
    MAX_HIDDEN = 32,
};

#define CPU_LIST "GOMP_CPU_AFFINITY="

static cpu_set_t process_cpus;
static bool has_process_cpus;
static const char *spin_complaint;
static const char *binding_complaint;

static struct {
    char **slot;
    char *original;
} hidden[MAX_HIDDEN];
static size_t hidden_count;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *find_value(char **environment, const char *prefix)
{
    for (; *environment; environment++)
        if (starts_with(*environment, prefix))
            return *environment + strlen(prefix);
    return NULL;
}

/* It stops reading once the number is past `limit`. */
static long read_number(const char **text, long limit)
{
    long number = 0;

    while (**text >= '0' && **text <= '9' && number <= limit)
        number = 10 * number + (*(*text)++ - '0');
    return number;
}

static long choose_spins(char **environment)
{
    const char *count = find_value(environment, "GOMP_SPINCOUNT=");
    const char *policy = find_value(environment, "OMP_WAIT_POLICY=");

    if (count && *count) {
        long spins = read_number(&count, MAX_SPINS);

        if (!*count && spins <= MAX_SPINS)
            return spins;
        spin_complaint = "GOMP_SPINCOUNT is cut to 300000, so that an idle daemon uses no CPU";
        return MAX_SPINS;
    }
    if (policy && (*policy | ' ') == 'a')
        spin_complaint = "OMP_WAIT_POLICY=ACTIVE spins only briefly, so that an idle daemon uses no CPU";
    return policy && (*policy | ' ') == 'p' ? 0 : DEFAULT_SPINS;
}

/* Those that would give a parallel region fewer threads than its kernel was made for, or more, or no rest. */
static bool is_replaced(const char *variable)
{
    static const char *const prefixes[] = {
        "OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OMP_DYNAMIC",    "OMP_MAX_ACTIVE_LEVELS",
        "OMP_NESTED",      "OMP_WAIT_POLICY",  "GOMP_SPINCOUNT",
    };

    for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
        if (starts_with(variable, prefixes[i]))
            return true;
    return false;
}

static void hide(char **slot, char *replacement)
{
    hidden[hidden_count].slot = slot;
    hidden[hidden_count++].original = *slot;
    *slot = replacement;
}

static char *append_cpu(char *end, long cpu)
{
    for (long unit = 1000; unit > 0; unit /= 10)
        if (cpu >= unit || unit == 1)
            *end++ = (char)('0' + cpu / unit % 10);
    *end++ = ',';
    return end;
}

/* libgomp ends the process when it cannot bind a thread to a CPU of this list, which is like "0 3 4-15:2".
 * Gives the variable with only the CPUs that the process may use, or NULL if there are none. */
static char *narrow_cpu_list(const char *list)
{
    static char narrowed[sizeof CPU_LIST + CPU_SETSIZE * sizeof "1023"] = CPU_LIST;
    char *start = narrowed + strlen(CPU_LIST);
    char *end = start;

    for (list += strspn(list, " \t,"); *list >= '0' && *list <= '9'; list += strspn(list, " \t,")) {
        long first = read_number(&list, MAX_SPINS);
        long last = *list == '-' && *++list ? read_number(&list, MAX_SPINS) : first;
        long stride = *list == ':' && *++list ? read_number(&list, MAX_SPINS) : 1;

        for (long cpu = first; cpu <= last && end < narrowed + sizeof narrowed - sizeof "1023";
             cpu += stride ?: 1) {
            if (cpu < CPU_SETSIZE && CPU_ISSET(cpu, &process_cpus))
                end = append_cpu(end, cpu);
            else
                binding_complaint =
                    "GOMP_CPU_AFFINITY names CPUs that are not available, and those are left out";
        }
    }
    if (end == start)
        return NULL;
    end[-1] = '\0';
    return narrowed;
}

void openmp_before_constructors(int argc, char **argv, char **environment)
{
    static char spin_setting[] = "GOMP_SPINCOUNT=000000";
    long spins = choose_spins(environment);

    openmp_process_cpus();
    for (char *digit = strchr(spin_setting, '\0') - 1; spins > 0; spins /= 10)
        *digit-- = (char)('0' + spins % 10);

    /* libc has yet to adopt this array, so it can be edited but not grown. With nothing to replace, some
     * other variable lends its slot. In an empty environment libgomp's own bound of MAX_SPINS applies. */
    for (char **slot = environment; *slot && hidden_count < MAX_HIDDEN; slot++)
        if (is_replaced(*slot))
            hide(slot, spin_setting);
    for (char **slot = environment; *slot && hidden_count == 0; slot++)
        if (!strstr(*slot, "OMP_") && !strstr(*slot, "SAN_OPTIONS"))
            hide(slot, spin_setting);
    for (char **slot = environment; *slot && hidden_count < MAX_HIDDEN; slot++)
        if (starts_with(*slot, CPU_LIST))
            hide(slot, narrow_cpu_list(*slot + strlen(CPU_LIST)) ?: spin_setting);
}

void openmp_after_constructors(void)
{
    for (size_t i = 0; i < hidden_count; i++)
        *hidden[i].slot = hidden[i].original;
    sched_setaffinity(0, sizeof process_cpus, openmp_process_cpus());
}

const cpu_set_t *openmp_process_cpus(void)
{
    if (!has_process_cpus && sched_getaffinity(0, sizeof process_cpus, &process_cpus) != 0)
        memset(&process_cpus, 0xff, sizeof process_cpus);
    has_process_cpus = true;
    return &process_cpus;
}

static void add_own_cpus(void *all)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    cpu_set_t own;

    if (sched_getaffinity(0, sizeof own, &own) != 0)
        return;
    pthread_mutex_lock(&lock);
    CPU_OR((cpu_set_t *)all, (cpu_set_t *)all, &own);
    pthread_mutex_unlock(&lock);
}

static int count_team_cpus(int team_width)
{
    cpu_set_t all;

    CPU_ZERO(&all);
    parallel_run(team_width, add_own_cpus, &all);
    return CPU_COUNT(&all);
}

static void unbind(void *context)
{
    sched_setaffinity(0, sizeof process_cpus, openmp_process_cpus());
}

void openmp_thread_init(int team_width)
{
    engine_thread_init(team_width);
    if (omp_get_num_places() == 0)
        return;
    if (team_width > 1) {
        if (count_team_cpus(team_width) >= MIN(team_width, CPU_COUNT(openmp_process_cpus())))
            return;
        binding_complaint =
            "the OpenMP binding would crowd the threads onto too few CPUs, so they are not bound";
    }
    /* libgomp binds a thread to the first place in its first parallel region, and never again. */
    parallel_run(team_width, unbind, NULL);
}

const char *openmp_spin_complaint(void)
{
    return spin_complaint;
}

const char *openmp_binding_complaint(void)
{
    return binding_complaint;
}
