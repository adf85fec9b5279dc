/* A PJRT library for tests. Whatever it is asked to compile, it negates its first argument's floats
 * and repeats them to the length of its last one.
 *
 * It writes what it is asked to the file LOG.
 *
 * MAJOR, MINOR  the version that it claims
 * SLOTS         the length of its table
 * GROWTH        how many bytes a later version has added to each struct, which must be zeros
 * FAILS         the slot of a function that fails
 */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef MAJOR
#define MAJOR 0
#endif
#ifndef MINOR
#define MINOR 81
#endif
#ifndef SLOTS
#define SLOTS 118
#endif
#ifndef GROWTH
#define GROWTH 0
#endif
#ifndef FAILS
#define FAILS -1
#endif

/* Every field that matters here fills a word. A struct's own start at 2, after its size. */
typedef uintptr_t Word;
#define AT(type, index) ((type)args[index])

typedef struct { int code; const char *message; } Error;
typedef struct { const float *data; size_t len; struct Event *release; } Buffer;
typedef struct Event { void (*callback)(Error *, void *); void *argument; int holders, fails; } Event;

static const Word devices[] = {10, 11};

static void note(const char *format, ...) {
    va_list items;
    va_start(items, format);
    FILE *log = fopen(LOG, "a");
    vfprintf(log, format, items);
    fputc('\n', log);
    fclose(log);
    va_end(items);
}

static void *make(const char *kind, size_t size) {
    note("new %s", kind);
    return calloc(1, size);
}

static void destroy(const char *kind, void *object) {
    note("free %s", kind);
    free(object);
}

static Error *error(int code, const char *message) {
    Error *error = make("error", sizeof *error);
    *error = (Error){code, message};
    return error;
}

static Event *event(int holders) {
    Event *event = make("event", sizeof *event);
    event->holders = holders;
    return event;
}

static void let_go(Event *event) {
    if (--event->holders == 0) destroy("event", event);
}

static void text(Word *to, const char *text) {
    to[0] = (Word)text;
    to[1] = strlen(text);
}

static Error *enter(int slot, const Word *args, size_t words) {
    if (args[0] < words * sizeof(Word) + GROWTH) return error(3, "a struct is too small");
    for (int byte = 0; byte < GROWTH; byte++) {
        if (((const char *)(args + words))[byte]) return error(3, "a new field is not zero");
    }
    return slot == FAILS ? error(8, "the fake failed") : NULL;
}

#define FUNCTIONS(X) \
    X(0, 3, destroy("error", AT(void *, 2))) \
    X(1, 5, text(args + 3, AT(Error *, 2)->message)) \
    X(2, 4, args[3] = AT(Error *, 2)->code) \
    X(3, 2, note("initialize")) \
    X(5, 3, let_go(AT(Event *, 2))) \
    X(8, 3, if (AT(Event *, 2)->fails) return error(13, "the program failed")) \
    X(9, 5, AT(Event *, 2)->callback = AT(void (*)(Error *, void *), 3); AT(Event *, 2)->argument = AT(void *, 4)) \
    X(10, 9, create_client(args)) \
    X(11, 3, destroy("client", AT(void *, 2))) \
    X(12, 5, text(args + 3, "fake")) \
    X(16, 5, args[3] = (Word)devices; args[4] = 2) \
    X(20, 7, compile(args)) \
    X(22, 15, receive(args)) \
    X(23, 4, args[3] = args[2]) \
    X(26, 5, text(args + 3, "abacus")) \
    X(29, 4, args[3] = args[2]) \
    X(50, 3, destroy("executable", AT(void *, 2))) \
    X(55, 10, execute(args)) \
    X(58, 3, destroy_buffer(AT(Buffer *, 2))) \
    X(70, 7, note("download"); memcpy(AT(void *, 4), AT(Buffer *, 2)->data, args[5]); args[6] = (Word)event(1))

static void create_client(Word *args) {
    for (const Word *option = AT(Word *, 2), *end = option + 7 * args[3]; option < end; option += 7) {
        const char *name = (const char *)option[2];
        int len = (int)option[3];
        float number;
        memcpy(&number, option + 5, sizeof number);
        switch ((int)option[4]) {
        case 0: note("option %.*s text %.*s", len, name, (int)option[6], (const char *)option[5]); break;
        case 1: note("option %.*s integer %ld", len, name, (long)option[5]); break;
        case 3: note("option %.*s float %g", len, name, number); break;
        case 4: note("option %.*s flag %d", len, name, (char)option[5]); break;
        }
    }
    args[8] = (Word)make("client", 1);
}

static void compile(Word *args) {
    const Word *program = AT(Word *, 3);
    note("%.*s", (int)program[3], (const char *)program[2]);
    args[6] = (Word)make("executable", 1);
}

/* Reads the host's memory in place, and says that it is done with it only when the buffer goes. */
static void receive(Word *args) {
    Buffer *buffer = make("buffer", sizeof *buffer);
    *buffer = (Buffer){AT(float *, 3), *AT(int64_t *, 5), event(2)};
    note("upload %zu to %d", buffer->len, (int)args[10]);
    args[13] = (Word)buffer->release;
    args[14] = (Word)buffer;
}

static void destroy_buffer(Buffer *buffer) {
    if (buffer->release) {
        buffer->release->callback(NULL, buffer->release->argument);
        let_go(buffer->release);
    }
    destroy("buffer", buffer);
}

/* A first number of 13 makes the run fail after it has been queued. */
static void execute(Word *args) {
    Buffer **inputs = *AT(Buffer ***, 4);
    Buffer *first = inputs[0], *last = inputs[args[6] - 1];
    size_t len = first->len > last->len ? first->len : last->len;
    Buffer *result = make("buffer", sizeof *result + len * sizeof(float));
    float *data = (float *)(result + 1);
    for (size_t at = 0; at < len; at++) data[at] = -first->data[at % first->len];
    *result = (Buffer){data, len, NULL};
    **AT(Buffer ***, 7) = result;
    *AT(Event **, 8) = event(1);
    (*AT(Event **, 8))->fails = first->data[0] == 13;
}

#define DEFINE(slot, words, ...) \
    static Error *function_##slot(Word *args) { \
        Error *refusal = slot > 2 ? enter(slot, args, words) : NULL; \
        if (refusal) return refusal; \
        __VA_ARGS__; \
        return NULL; \
    }
FUNCTIONS(DEFINE)

#define ENTRY(slot, ...) [slot] = function_##slot,

static const struct {
    Word size, extensions, version_size, version_extensions;
    int major, minor;
    Error *(*functions[400])(Word *);
} api = {(5 + SLOTS) * sizeof(Word), 0, 3 * sizeof(Word), 0, MAJOR, MINOR, {FUNCTIONS(ENTRY)}};

const void *GetPjrtApi(void) {
    note("load");
    return &api;
}
