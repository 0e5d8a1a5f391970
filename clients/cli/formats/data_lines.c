/* Threads take blocks of lines in turn, and scan each up to its first unusual line. Then, in the file's order, a block
 * gets its place among the entries, and its other lines go to the parser that knows every dialect and error. So neither
 * the entries nor the messages depend on the threads. */
#include "clients/cli/formats/data_lines.h"

#include "clients/cli/formats/decimal.h"
#include "clients/cli/formats/words.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* One thread at a time reads, which bounds the gain. */
enum { MAX_THREADS = 16, LINES_PER_THREAD = 1 << 15, STACK_BYTES = 1 << 20 };

/* ---- Any line ---- */

static bool parse_index(Input *in, const char *word, const char *what, int base, int64_t size, int64_t *index)
{
    if (!parse_integer(word, index))
        return input_fail(in, "the %s index '%.40s' is not a whole number", what, word);
    if (*index == 0 && base)
        return input_fail(in, "%s index 0: Matrix Market counts from 1", what);
    if (*index < 0 || *index >= base + size)
        return input_fail(in, "%s index %" PRId64 " is outside %d to %" PRId64, what, *index, base, base + size - 1);
    *index -= base;
    return true;
}

static bool parse_number(const char *word, const LineFormat *format, double *value)
{
    if (!format->is_integer)
        return parse_real(word, value);
    int64_t whole = 0;
    const bool ok = parse_integer(word, &whole);
    *value = (double)whole;
    return ok;
}

static bool parse_value(Input *in, const char *word, const LineFormat *format, double *value)
{
    if (parse_number(word, format, value))
        return true;
    if (format->is_integer)
        return input_fail(in, "the banner says integer, but '%.40s' is not one that fits 64 bits", word);
    return input_fail(in, "the value '%.40s' is not a number that fits a double%s", word,
                      strchr(word, ',') ? "; write a decimal point, and no commas" : "");
}

static bool parse_tail(Input *in, char *line, Entries *tail)
{
    line[strcspn(line, "%#")] = '\0';
    char *rest;
    for (char *word = strtok_r(line, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        double value;
        if (!parse_value(in, word, &(LineFormat){0}, &value) || !entries_add(tail, 0, 0, value, 0))
            return false;
    }
    return true;
}

static bool parse_line(Input *in, char *line, const LineFormat *format, Entries *entries)
{
    if (format->tail && entries->count == format->announced)
        return parse_tail(in, line, format->tail);
    const int base = entries->index_base;
    char *words[4];
    const int count = split_words(line, words, 4), expected = format->indices + format->parts;
    if (!count)
        return true;
    if (entries->count == format->announced)
        return input_fail(in, "more than the %" PRId64 " entries that the size line announces", format->announced);
    if (count != expected)
        return input_fail(in, "the banner calls for %d number%s on each line, separated by blanks, but this has %d",
                          expected, expected == 1 ? "" : "s", count);
    int64_t row = 0, column = 0;
    if ((format->indices > 0 && !parse_index(in, words[0], "row", base, entries->rows, &row)) ||
        (format->indices > 1 && !parse_index(in, words[1], "column", base, entries->columns, &column)))
        return false;
    double value[2] = {1, 0};
    for (int part = 0; part < format->parts; part++)
        if (!parse_value(in, words[format->indices + part], format, &value[part]))
            return false;
    return entries_add(entries, row, column, value[0], value[1]);
}

/* ---- Usual lines. Each function returns what follows, or NULL; none changes the text or records a failure ---- */

static bool is_blank(char c) { return c == ' ' || c == '\t'; }
static bool ends_word(char c) { return is_blank(c) || c == '\n' || c == '\r'; }

static const char *skip_blanks(const char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

static const char *scan_index(const char *at, int base, int64_t size, int32_t *index)
{
    int64_t number;
    at = scan_digits(skip_blanks(at), &number);
    *index = (int32_t)((uint64_t)number - (uint64_t)base);
    return at && ends_word(*at) && number >= base && number < base + size ? at : NULL;
}

static const char *scan_integer(const char *at, double *value)
{
    int64_t size;
    const char *end = scan_digits(at + (*at == '-'), &size);
    if (end)
        *value = (double)(*at == '-' ? -size : size);
    return end;
}

static const char *scan_value(const char *at, const LineFormat *format, double *value)
{
    at = skip_blanks(at);
    const char *end = format->is_integer ? scan_integer(at, value) : scan_real(at, value);
    if (end && ends_word(*end))
        return end;
    char word[64];
    const size_t length = strcspn(at, " \t\r\n");
    if (length >= sizeof word)
        return NULL;
    *(char *)mempcpy(word, at, length) = '\0';
    return parse_number(word, format, value) ? at + length : NULL;
}

static const char *scan_line(const char *at, const LineFormat *format, Entries *entries, int64_t k)
{
    if ((format->indices > 0 && !(at = scan_index(at, entries->index_base, entries->rows, &entries->row[k]))) ||
        (format->indices > 1 && !(at = scan_index(at, entries->index_base, entries->columns, &entries->column[k]))))
        return NULL;
    double *value = entries->values + k * entries_width(entries);
    *value = 1;
    for (int part = 0; part < format->parts; part++)
        if (!(at = scan_value(at, format, value + part)))
            return NULL;
    at = skip_blanks(at);
    at += *at == '\r';
    return *at == '\n' ? at + 1 : NULL;
}

/* ---- Threads ---- */

typedef struct {
    Input *in;
    LineFormat format;
    Entries *entries;
    atomic_bool failed;

    pthread_mutex_t reading;
    int64_t blocks_taken;

    pthread_mutex_t placing;
    pthread_cond_t placed;
    int64_t blocks_placed;
    pthread_rwlock_t arrays; /* shared by the threads that copy into `entries`; exclusive where they may move */
} LineReader;

typedef struct {
    LineReader *reader;
    pthread_t thread;
    char *block;
    Entries scanned;
} Worker;

static char *scan_block(Worker *worker)
{
    const LineFormat format = worker->reader->format;
    Entries scanned = worker->scanned; /* a copy, which shares no cache line with another thread */
    const char *at = worker->block, *next;
    int64_t count = 0;
    for (; count < scanned.capacity && (next = scan_line(at, &format, &scanned, count)); count++)
        at = next;
    worker->scanned.count = count;
    return worker->block + (at - worker->block);
}

/* Leaves a gap for the scanned entries, and parses the lines from `rest` on. */
static bool place_block(Worker *worker, char *rest, const char *end)
{
    LineReader *reader = worker->reader;
    Entries *entries = reader->entries, *scanned = &worker->scanned;
    if (scanned->count > reader->format.announced - entries->count) { /* parse_line finds the first too many */
        scanned->count = 0;
        rest = worker->block;
    }
    const bool may_move = rest < end || entries->count + scanned->count > entries->capacity;
    if (may_move)
        pthread_rwlock_wrlock(&reader->arrays);
    bool ok = entries_reserve(entries, entries->count + scanned->count);
    entries->count += ok ? scanned->count : 0;
    reader->in->line += scanned->count;
    while (ok && rest < end) {
        char *line = input_cut_line(reader->in, &rest, end);
        ok = line && parse_line(reader->in, line, &reader->format, entries);
    }
    if (may_move)
        pthread_rwlock_unlock(&reader->arrays);
    return ok;
}

static void fill_gap(LineReader *reader, int64_t first, const Entries *scanned)
{
    const Entries *entries = reader->entries;
    const size_t count = (size_t)scanned->count, width = (size_t)entries_width(scanned);
    pthread_rwlock_rdlock(&reader->arrays);
    memcpy(entries->row + first, scanned->row, count * sizeof *entries->row);
    memcpy(entries->column + first, scanned->column, count * sizeof *entries->column);
    memcpy(entries->values + (size_t)first * width, scanned->values, count * width * sizeof *entries->values);
    pthread_rwlock_unlock(&reader->arrays);
}

static void *work(void *context)
{
    Worker *worker = context;
    LineReader *reader = worker->reader;
    while (!reader->failed) {
        pthread_mutex_lock(&reader->reading);
        const size_t length = input_take_lines(reader->in, worker->block);
        const int64_t turn = length ? reader->blocks_taken++ : 0;
        pthread_mutex_unlock(&reader->reading);
        if (!length)
            break;
        char *rest = scan_block(worker);

        pthread_mutex_lock(&reader->placing);
        while (reader->blocks_placed != turn)
            pthread_cond_wait(&reader->placed, &reader->placing);
        const int64_t first = reader->entries->count;
        const bool ok = !reader->failed && place_block(worker, rest, worker->block + length);
        reader->failed = !ok;
        reader->blocks_placed++;
        pthread_cond_broadcast(&reader->placed);
        pthread_mutex_unlock(&reader->placing);
        if (ok && worker->scanned.count)
            fill_gap(reader, first, &worker->scanned);
    }
    return NULL;
}

static int thread_count(int64_t lines)
{
    cpu_set_t cpus;
    const int64_t available = sched_getaffinity(0, sizeof cpus, &cpus) ? MAX_THREADS : CPU_COUNT(&cpus);
    return (int)MIN(MIN(available, MAX_THREADS), 1 + lines / LINES_PER_THREAD);
}

static bool worker_create(Worker *worker, LineReader *reader)
{
    const LineFormat *format = &reader->format;
    const Entries *entries = reader->entries;
    const int shortest_line = 2 * (format->indices + format->parts);
    *worker = (Worker){.reader = reader,
                       .scanned = {.index_base = entries->index_base,
                                   .rows = entries->rows,
                                   .columns = entries->columns,
                                   .is_complex = entries->is_complex}};
    return RESIZE(worker->block, INPUT_BLOCK + SCAN_PADDING) &&
           entries_reserve(&worker->scanned, MIN(format->announced, INPUT_BLOCK / shortest_line));
}

/* The work needs no particular number of threads, so one that does not start is not missed. */
static void run_workers(Worker *workers, int count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int started = 1;
    while (started < count && !pthread_create(&workers[started].thread, &attributes, work, &workers[started]))
        started++;
    pthread_attr_destroy(&attributes);
    work(&workers[0]);
    while (--started)
        pthread_join(workers[started].thread, NULL);
}

bool data_lines_read(Input *in, const LineFormat *format, Entries *entries)
{
    LineReader reader = {in,
                         *format,
                         entries,
                         .reading = PTHREAD_MUTEX_INITIALIZER,
                         .placing = PTHREAD_MUTEX_INITIALIZER,
                         .placed = PTHREAD_COND_INITIALIZER,
                         .arrays = PTHREAD_RWLOCK_INITIALIZER};
    Worker workers[MAX_THREADS] = {0};
    const int count = thread_count(format->announced);
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = worker_create(&workers[i], &reader);
    decimal_prepare();
    if (ok)
        run_workers(workers, count);
    for (int i = 0; i < count; i++) {
        free(workers[i].block);
        entries_free(&workers[i].scanned);
    }
    ok = ok && !reader.failed;
    for (char *line; ok && (line = input_line(in));)
        ok = parse_line(in, line, format, entries);
    if (ok && entries->count < format->announced)
        return input_fail(in, "the file ends after %" PRId64 " of the %" PRId64 " entries that its size line announces",
                          entries->count, format->announced);
    return ok && !in->failed;
}
