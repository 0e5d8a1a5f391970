/* krylovctl's readers of matrices, vectors and lists, plain or packed, up to the system that it would upload. */
#include "clients/cli/formats/child_reader.h"
#include "clients/cli/formats/files.h"
#include "clients/cli/load.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <unistd.h>

/* A child process would hide the reader's coverage and its faults. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
bool __wrap_read_in_child(Reader *reader, Input *in, const Selection *selection);
bool __wrap_read_in_child(Reader *reader, Input *in, const Selection *selection) { return reader(in, selection); }

static void expect_sound(const Entries *entries)
{
    for (int64_t k = 0; k < entries->count; k++) {
        const int32_t row = entries->row[k], column = entries->column[k];
        EXPECT(row >= 0 && row < entries->rows && column >= 0 && column < entries->columns);
        EXPECT(k == 0 || entries->row[k - 1] < row || (entries->row[k - 1] == row && entries->column[k - 1] < column));
    }
}

static void try_reader(bool (*reader)(const char *, Entries *), const char *path)
{
    Entries entries = {0};
    if (reader(path, &entries))
        expect_sound(&entries);
    entries_free(&entries);
}

static bool read_matrix(const char *path, Entries *matrix)
{
    return read_matrix_file(path, &(ReadOptions){.hermitian = true}, matrix, NULL);
}

static bool read_vectors(const char *path, Entries *vectors) { return read_rhs_file(path, &(ReadOptions){0}, vectors); }

static void try_system(const char *path)
{
    const Arguments arguments = {.operands = {{path}, 1}};
    LinearSystem system = {0};
    if (load_files(&arguments, &system))
        EXPECT(system.rhs.length == block_matrix_rows(&system.matrix) * block_matrix_width(&system.matrix));
    linear_system_free(&system);
}

enum { MAX_PARTS = 4 };
static char folder[] = P_tmpdir "/fuzz-XXXXXX", parts[MAX_PARTS][sizeof folder + sizeof "/a.00000"];

static void remove_parts(void)
{
    for (int i = 0; i < MAX_PARTS; i++)
        unlink(parts[i]);
}

static void remove_folder(void)
{
    remove_parts();
    rmdir(folder);
}

/* With these names they may also be hypre's parts. They are on disk because HDF5 opens no file in memory. */
static const char *write_parts(Bytes rest)
{
    if (!*parts[0]) {
        EXPECT(mkdtemp(folder) && atexit(remove_folder) == 0);
        for (int i = 0; i < MAX_PARTS; i++)
            snprintf(parts[i], sizeof *parts, "%s/a.%05d", folder, i);
    }
    remove_parts();
    for (int i = 0; i < MAX_PARTS && (!i || rest.size); i++) {
        const Bytes part = fuzz_take(&rest, "|F|");
        FILE *file = fopen(parts[i], "w");
        EXPECT(file && fwrite(part.data, 1, part.size, file) == part.size && fclose(file) == 0);
    }
    return parts[0];
}

/* Opening a file costs more than reading a small one, so each input goes to one reader, chosen by its last byte. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    const char *path = write_parts((Bytes){data, size - 1});
    switch (data[size - 1] % 4) {
    case 0: try_system(path); break;
    case 1: try_reader(read_matrix, path); break;
    case 2: try_reader(read_vectors, path); break;
    default: try_reader(read_integer_list, path); break;
    }
    return 0;
}
