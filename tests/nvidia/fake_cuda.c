// A stand-in for the CUDA driver, so that the NVIDIA device's bookkeeping is tested without a GPU.
//
// It runs no PTX. Streams are as lazy as CUDA allows, so a missing wait shows as stale data, and
// fresh memory holds junk. A call without a current context, or outside an allocation, aborts.
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long address;
enum { OUT_OF_MEMORY = 2, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };
enum { CAPACITY = 64 << 20, MOST_ALLOCATIONS = 4096 };
enum kind { COPY, SET, KERNEL, REPORT, FOLLOW };
enum behaviour { FINISH, FAULT, LOOP, CRASH };

struct command {
    struct command *next;
    enum kind kind;
    char *to, *from, *staged;
    size_t bytes, period;
    uint32_t value;
    long groups, until;
    struct stream *other;
};
// A graph is a stream that never runs.
struct stream { struct command *first, *last; long queued, done; int capturing; };
struct event { struct stream *stream; long after; };

// What the test sets and reads.
int fake_behaviour, fake_paused;
long fake_copied_bytes, fake_groups, fake_live_objects, fake_graph_launches;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int depth;
static struct { char *start; size_t bytes; } allocations[MOST_ALLOCATIONS];
static struct stream *streams[64];
static size_t used;
static int sticky;

static void enter(void) { assert(depth > 0); pthread_mutex_lock(&lock); }
static int leave(int status) { pthread_mutex_unlock(&lock); return status; }

static char *checked(address at, size_t bytes)
{
    for (int i = 0; i < MOST_ALLOCATIONS; i++)
        if (at >= (address)allocations[i].start
            && at + bytes <= (address)allocations[i].start + allocations[i].bytes)
            return (char *)at;
    abort();
}

static int advance(struct stream *s, long until);

// What report.ptx does.
static void report(struct command *c)
{
    uint32_t *record = (uint32_t *)checked((address)c->from, 40);
    if (record[0] && !record[8]++) {
        memcpy(c->to, record, 32);
        ((long *)c->to)[4] = c->until;
    }
}

static int run(struct command *c)
{
    if (c->kind == FOLLOW)
        return advance(c->other, c->until);
    if (c->kind == KERNEL && (fake_paused || !c->to))
        return !fake_paused;
    if (c->kind == REPORT)
        report(c);
    checked((address)c->to, c->bytes);
    if (c->kind == COPY)
        memcpy(c->to, c->staged ? c->staged : checked((address)c->from, c->bytes), c->bytes);
    for (size_t at = 0; c->kind == SET && at < c->bytes; at += c->period)
        memcpy(c->to + at, &c->value, c->period);
    if (c->kind != KERNEL)
        return 1;
    uint32_t *state = (uint32_t *)c->to;
    if (c->value == FAULT && *state == 0) {
        *state = 2;
        ((int64_t *)state)[1] = 4000;
    }
    sticky = c->value == CRASH ? ILLEGAL_ADDRESS : sticky;
    return c->value != LOOP || *state != 0;
}

static int advance(struct stream *s, long until)
{
    while (s->done < until && run(s->first)) {
        struct command *c = s->first;
        s->first = c->next;
        s->done++;
        free(c->staged);
        free(c);
    }
    return s->done >= until;
}

// Other streams move only while this one is stuck in a looping kernel.
static int poll_stream(struct stream *s, long until)
{
    enter();
    int done = advance(s, until);
    for (int i = 0; !done && i < 64; i++)
        if (streams[i])
            advance(streams[i], streams[i]->queued);
    return leave(sticky ? sticky : done ? 0 : NOT_READY);
}

static int wait_stream(struct stream *s, long until)
{
    int status;
    while ((status = poll_stream(s, until)) == NOT_READY)
        usleep(1000);
    return status;
}

static int push(struct stream *s, struct command command)
{
    struct command *c = memcpy(malloc(sizeof command), &command, sizeof command);
    enter();
    assert(!s->capturing || !c->staged);
    // The real driver would block the caller.
    assert(s->capturing || s->queued - s->done < 1000);
    c->next = NULL;
    if (c->kind == KERNEL && !s->capturing) {
        c->value = fake_behaviour;
        fake_groups += c->groups;
    }
    *(s->first ? &s->last->next : &s->first) = c;
    s->last = c;
    s->queued++;
    return leave(0);
}

// The real driver would wait here for ever, and block the call that could stop the kernel.
static void wait_for_kernels(void)
{
    enter();
    for (int i = 0; i < 64; i++)
        for (struct command *c = streams[i] ? streams[i]->first : NULL; c; c = c->next)
            assert(c->kind != KERNEL || c->value != LOOP || !c->to);
    leave(0);
}

static void *create(size_t bytes)
{
    enter();
    fake_live_objects++;
    leave(0);
    return calloc(1, bytes);
}

static int destroy(void *object)
{
    enter();
    fake_live_objects--;
    for (int i = 0; i < 64; i++)
        streams[i] = streams[i] == object ? NULL : streams[i];
    free(object);
    return leave(0);
}

int cuInit(unsigned flags) { return flags; }
int cuGetErrorString(int error, const char **text) { *text = "planted error"; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int n, int device) { strncpy(name, "Fake GPU", n); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = 9; return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = CAPACITY; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &lock; return sticky = 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuCtxPushCurrent_v2(void *context) { assert(context == &lock); depth++; return 0; }
int cuCtxPopCurrent_v2(void **context) { assert(depth-- > 0); return 0; }

int cuMemAlloc_v2(address *at, size_t bytes)
{
    int i = 0;
    enter();
    if (used + bytes > CAPACITY)
        return leave(OUT_OF_MEMORY);
    while (allocations[i].start)
        i++;
    allocations[i].start = memset(aligned_alloc(256, bytes), 0xab, bytes);
    used += allocations[i].bytes = bytes;
    fake_live_objects++;
    *at = (address)allocations[i].start;
    return leave(0);
}

int cuMemFree_v2(address at)
{
    int i = 0;
    wait_for_kernels();
    enter();
    while ((address)allocations[i].start != at)
        assert(++i < MOST_ALLOCATIONS);
    used -= allocations[i].bytes;
    memset(&allocations[i], 0, sizeof allocations[i]);
    leave(0);
    return destroy((void *)at);
}

int cuMemHostAlloc(address *at, size_t bytes, unsigned flags) { return cuMemAlloc_v2(at, bytes); }
int cuMemFreeHost(address at) { return cuMemFree_v2(at); }

int cuMemcpyAsync(char *to, char *from, size_t bytes, struct stream *s)
{
    __atomic_add_fetch(&fake_copied_bytes, bytes, __ATOMIC_RELAXED);
    return push(s, (struct command){ .kind = COPY, .to = to, .from = from, .bytes = bytes });
}

struct side { size_t origin[4]; int type; char *host, *device, *unused[2]; size_t pitch, height; };
struct copy_3d { struct side from, to; size_t width, height, depth; };

int cuMemcpy3DAsync_v2(const struct copy_3d *c, struct stream *s)
{
    assert(c->from.pitch >= c->width && c->from.height >= c->height);
    assert(c->to.pitch >= c->width && c->to.height >= c->height);
    for (size_t z = 0; z < c->depth; z++)
        for (size_t y = 0; y < c->height; y++)
            cuMemcpyAsync(c->to.device + (z * c->to.height + y) * c->to.pitch,
                          c->from.device + (z * c->from.height + y) * c->from.pitch, c->width, s);
    return 0;
}

int cuMemcpyHtoDAsync_v2(char *to, const void *from, size_t bytes, struct stream *s)
{
    char *staged = memcpy(malloc(bytes), from, bytes);
    return push(s, (struct command){ .kind = COPY, .to = to, .staged = staged, .bytes = bytes });
}

static int set(char *to, uint32_t value, size_t count, size_t period, struct stream *s)
{
    assert((address)to % period == 0);
    return push(s, (struct command){
        .kind = SET, .to = to, .bytes = count * period, .period = period, .value = value });
}

int cuMemsetD8Async(char *to, uint8_t v, size_t n, void *s) { return set(to, v, n, 1, s); }
int cuMemsetD16Async(char *to, uint16_t v, size_t n, void *s) { return set(to, v, n, 2, s); }
int cuMemsetD32Async(char *to, uint32_t v, size_t n, void *s) { return set(to, v, n, 4, s); }

int cuStreamCreate(struct stream **s, unsigned flags)
{
    int i = 0;
    *s = create(sizeof **s);
    enter();
    while (streams[i])
        i++;
    streams[i] = *s;
    return leave(0);
}

int cuStreamSynchronize(struct stream *s) { return wait_stream(s, s->queued); }
int cuStreamDestroy_v2(void *s) { return destroy(s); }
int cuEventCreate(struct event **e, unsigned flags) { *e = create(sizeof **e); return 0; }
int cuEventRecord(struct event *e, struct stream *s) { enter(); *e = (struct event){ s, s->queued }; return leave(0); }
int cuEventQuery(struct event *e) { return poll_stream(e->stream, e->after); }
int cuEventElapsedTime(float *milliseconds, void *start, void *end) { *milliseconds = 1; return 0; }
int cuEventDestroy_v2(void *e) { return destroy(e); }
int cuModuleUnload(void *module) { wait_for_kernels(); return destroy(module); }
int cuLinkCreate_v2(unsigned n, int *options, void **values, char ***link) { *link = create(sizeof **link); return 0; }
int cuLinkAddData_v2(char **link, int kind, char *ptx) { *link = ptx; return 0; }
int cuLinkComplete(char **link, char **image, size_t *bytes) { *bytes = strlen(*image = *link) + 1; return 0; }
int cuLinkDestroy(void *link) { return destroy(link); }
int cuCtxGetLimit(size_t *value, int limit) { *value = 1024; return 0; }
int cuCtxSetLimit(int limit, size_t value) { wait_for_kernels(); return 0; }
int cuFuncGetAttribute(int *value, int attribute, void *function) { return *value = 0; }

int cuModuleLoadData(char **module, const char *image)
{
    wait_for_kernels();
    *module = strcpy(create(strlen(image) + 1), image);
    return 0;
}

int cuModuleGetFunction(const char **function, const char *module, const char *name)
{
    assert(strstr(module, name));
    *function = strcmp(name, "report") ? "kernel" : "report";
    return 0;
}

int cuStreamWaitEvent(struct stream *s, struct event *e, unsigned flags)
{
    return push(s, (struct command){ .kind = FOLLOW, .other = e->stream, .until = e->after });
}

int cuLaunchKernel(const char *function, unsigned gx, unsigned gy, unsigned gz, unsigned tx,
                   unsigned ty, unsigned tz, unsigned shared, void *s, void **params, void **extra)
{
    char **words = params[0];
    assert(gx && gy && gz && gy <= 65535 && gz <= 65535 && tx * ty * tz <= 1024 && tz <= 64);
    if (!strcmp(function, "report"))
        return push(s, (struct command){
            .kind = REPORT, .from = words[0], .to = words[1], .bytes = 40, .until = (long)words[2] });
    return push(s, (struct command){ .kind = KERNEL, .to = words[0], .bytes = 32, .groups = (long)gx * gy * gz });
}

static void clear(struct stream *graph)
{
    for (struct command *c; (c = graph->first); free(c))
        graph->first = c->next;
}

static int append(struct stream *to, struct stream *graph)
{
    for (struct command *c = graph->first; c; c = c->next)
        push(to, *c);
    return 0;
}

int cuGraphCreate(struct stream **graph, unsigned flags)
{
    *graph = create(sizeof **graph);
    (*graph)->capturing = 1;
    return 0;
}

int cuStreamBeginCapture_v2(struct stream *s, int mode)
{
    // Out of the list, so that nothing runs it.
    enter();
    s->capturing = 1;
    for (int i = 0; i < 64; i++)
        streams[i] = streams[i] == s ? NULL : streams[i];
    return leave(0);
}

int cuStreamEndCapture(struct stream *s, struct stream **graph)
{
    cuGraphCreate(graph, 0);
    append(*graph, s);
    clear(s);
    return 0;
}

struct node { const char *function; unsigned g[3], t[3], shared; void **params, **extra; };

int cuGraphExecKernelNodeSetParams(struct stream *graph, void *node, const struct node *k)
{
    clear(graph);
    return cuLaunchKernel(k->function, k->g[0], k->g[1], k->g[2], k->t[0], k->t[1], k->t[2],
                          k->shared, graph, k->params, k->extra);
}

int cuGraphAddKernelNode(void **node, struct stream *graph, void *after, size_t n, const struct node *k)
{
    return cuGraphExecKernelNodeSetParams(graph, *node = graph, k);
}

int cuGraphInstantiate_v2(struct stream **executable, struct stream *graph)
{
    cuGraphCreate(executable, 0);
    return append(*executable, graph);
}

int cuGraphLaunch(struct stream *graph, struct stream *s)
{
    __atomic_add_fetch(&fake_graph_launches, 1, __ATOMIC_RELAXED);
    return append(s, graph);
}

int cuGraphDestroy(struct stream *graph) { clear(graph); return destroy(graph); }
int cuGraphExecDestroy(struct stream *graph) { return cuGraphDestroy(graph); }
