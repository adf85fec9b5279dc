// A filesystem for shelf://, which keeps its files in the folder that SHELF_ROOT names, or else in
// the working directory.
//
//   cc -shared -fPIC -I frontends/c/include examples/c-plugins/shelf.c -o libshelf.so
//
// It leaves out `translate_name`, so shelf:///a/b and shelf://any/a/./b both arrive as "/a/b". The
// host derives what else is missing, such as copying and globs. A status starts as TF_OK.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

// Says whether a system call succeeded, and reports it if not.
static bool succeeded(long result, const char* what, TF_Status* status) {
  if (result < 0) TF_SetStatusFromIOError(status, errno, what);
  return result >= 0;
}

// A filesystem and a file each keep a descriptor in place of their pointer.
static void* as_pointer(int descriptor) { return (void*)(intptr_t)descriptor; }
static int as_descriptor(void* pointer) { return (int)(intptr_t)pointer; }
static int root(const TF_Filesystem* shelf) { return as_descriptor(shelf->plugin_filesystem); }
static const char* relative(const char* path) { return path[1] ? path + 1 : "."; }

// ---- Files ----

static void close_reader(TF_RandomAccessFile* file) { close(as_descriptor(file->plugin_file)); }

static int64_t read_at(const TF_RandomAccessFile* file, uint64_t offset, size_t size, char* buffer,
                       TF_Status* status) {
  int descriptor = as_descriptor(file->plugin_file);
  size_t done = 0;
  while (done < size) {
    ssize_t count = pread(descriptor, buffer + done, size - done, offset + done);
    if (!succeeded(count, "reading", status)) return -1;
    if (count == 0) {
      TF_SetStatus(status, TF_OUT_OF_RANGE, "the file ends");
      break;
    }
    done += count;
  }
  return done;
}

static void close_writer(TF_WritableFile* file) { close(as_descriptor(file->plugin_file)); }

static void append(const TF_WritableFile* file, const char* buffer, size_t size,
                   TF_Status* status) {
  for (size_t done = 0; done < size;) {
    ssize_t count = write(as_descriptor(file->plugin_file), buffer + done, size - done);
    if (!succeeded(count, "writing", status)) return;
    done += count;
  }
}

// Nothing is held back, so flushing and closing have nothing to send.
static void flush(const TF_WritableFile* file, TF_Status* status) {}

// ---- The filesystem ----

static void init(TF_Filesystem* shelf, TF_Status* status) {
  const char* folder = getenv("SHELF_ROOT") ? getenv("SHELF_ROOT") : ".";
  int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (succeeded(descriptor, folder, status)) shelf->plugin_filesystem = as_pointer(descriptor);
}

static void cleanup(TF_Filesystem* shelf) { close(root(shelf)); }

static int open_file(const TF_Filesystem* shelf, const char* path, int flags, TF_Status* status) {
  int descriptor = openat(root(shelf), relative(path), flags | O_CLOEXEC, 0666);
  succeeded(descriptor, path, status);
  return descriptor;
}

static void new_reader(const TF_Filesystem* shelf, const char* path, TF_RandomAccessFile* file,
                       TF_Status* status) {
  file->plugin_file = as_pointer(open_file(shelf, path, O_RDONLY, status));
}

static void new_writer(const TF_Filesystem* shelf, const char* path, TF_WritableFile* file,
                       TF_Status* status) {
  file->plugin_file = as_pointer(open_file(shelf, path, O_WRONLY | O_CREAT | O_TRUNC, status));
}

static void create_dir(const TF_Filesystem* shelf, const char* path, TF_Status* status) {
  succeeded(mkdirat(root(shelf), relative(path), 0777), path, status);
}

static void delete_file(const TF_Filesystem* shelf, const char* path, TF_Status* status) {
  succeeded(unlinkat(root(shelf), relative(path), 0), path, status);
}

static void delete_dir(const TF_Filesystem* shelf, const char* path, TF_Status* status) {
  succeeded(unlinkat(root(shelf), relative(path), AT_REMOVEDIR), path, status);
}

static void rename_file(const TF_Filesystem* shelf, const char* from, const char* to,
                        TF_Status* status) {
  succeeded(renameat(root(shelf), relative(from), root(shelf), relative(to)), from, status);
}

static void path_exists(const TF_Filesystem* shelf, const char* path, TF_Status* status) {
  succeeded(faccessat(root(shelf), relative(path), F_OK, 0), path, status);
}

static void stat_path(const TF_Filesystem* shelf, const char* path, TF_FileStatistics* statistics,
                      TF_Status* status) {
  struct stat found;
  if (!succeeded(fstatat(root(shelf), relative(path), &found, 0), path, status)) return;
  int64_t modified = found.st_mtim.tv_sec * INT64_C(1000000000) + found.st_mtim.tv_nsec;
  *statistics = (TF_FileStatistics){found.st_size, modified, S_ISDIR(found.st_mode)};
}

static int get_children(const TF_Filesystem* shelf, const char* path, char*** entries,
                        TF_Status* status) {
  int descriptor = open_file(shelf, path, O_RDONLY | O_DIRECTORY, status);
  if (descriptor < 0) return -1;
  DIR* directory = fdopendir(descriptor);
  int count = 0;
  *entries = NULL;
  for (struct dirent* entry; (entry = readdir(directory));) {
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
    *entries = realloc(*entries, (count + 1) * sizeof(char*));
    (*entries)[count++] = strdup(entry->d_name);
  }
  closedir(directory);
  return count;
}

// The host frees the tables, so they cannot be static.
#define NEW(type, ...) memcpy(malloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type))

void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  TF_FilesystemPluginOps* ops = NEW(TF_FilesystemPluginOps, .scheme = strdup("shelf"));
  TF_SetFilesystemVersionMetadata(ops);
  ops->random_access_file_ops =
      NEW(TF_RandomAccessFileOps, .cleanup = close_reader, .read = read_at);
  ops->writable_file_ops = NEW(TF_WritableFileOps, .cleanup = close_writer, .append = append,
                               .flush = flush, .close = flush);
  ops->filesystem_ops =
      NEW(TF_FilesystemOps, .init = init, .cleanup = cleanup, .new_random_access_file = new_reader,
          .new_writable_file = new_writer, .create_dir = create_dir, .delete_file = delete_file,
          .delete_dir = delete_dir, .rename_file = rename_file, .path_exists = path_exists,
          .stat = stat_path, .get_children = get_children);
  *info = (TF_FilesystemPluginInfo){1, ops, malloc, free};
}
