// Files under any registered scheme, clocks, threads and libraries.
#ifndef TENSORFLOW_C_ENV_H_
#define TENSORFLOW_C_ENV_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/tf_file_statistics.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

TF_CAPI_EXPORT void TF_CreateDir(const char* path, TF_Status* status);
// The directory must be empty.
TF_CAPI_EXPORT void TF_DeleteDir(const char* path, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteFile(const char* path, TF_Status* status);
// Both counts are 0 after a success. After a failure, what is left counts as one directory.
TF_CAPI_EXPORT void TF_DeleteRecursively(const char* path, int64_t* files_left, int64_t* dirs_left,
                                         TF_Status* status);
TF_CAPI_EXPORT void TF_FileStat(const char* path, TF_FileStatistics* statistics, TF_Status* status);

// A file that appears, whole, each time that it is flushed, synced or closed. Closing frees the
// handle.
typedef struct TF_WritableFileHandle TF_WritableFileHandle;
TF_CAPI_EXPORT void TF_NewWritableFile(const char* path, TF_WritableFileHandle** file,
                                       TF_Status* status);
TF_CAPI_EXPORT void TF_AppendWritableFile(TF_WritableFileHandle* file, const char* data,
                                          size_t length, TF_Status* status);
TF_CAPI_EXPORT void TF_FlushWritableFile(TF_WritableFileHandle* file, TF_Status* status);
TF_CAPI_EXPORT void TF_SyncWritableFile(TF_WritableFileHandle* file, TF_Status* status);
TF_CAPI_EXPORT void TF_CloseWritableFile(TF_WritableFileHandle* file, TF_Status* status);

// Strings to go through. They last until TF_StringStreamDone frees the stream.
typedef struct TF_StringStream TF_StringStream;
// False when there are no more.
TF_CAPI_EXPORT bool TF_StringStreamNext(TF_StringStream* stream, const char** next);
TF_CAPI_EXPORT void TF_StringStreamDone(TF_StringStream* stream);
// Bare names. A failure gives an empty stream, which must be freed too.
TF_CAPI_EXPORT TF_StringStream* TF_GetChildren(const char* path, TF_Status* status);
TF_CAPI_EXPORT TF_StringStream* TF_GetLocalTempDirectories(void);

// Makes an empty local file, and returns its name for the caller to free(); or NULL.
TF_CAPI_EXPORT char* TF_GetTempFileName(const char* extension);

// The time since 1970.
TF_CAPI_EXPORT uint64_t TF_NowNanos(void);
TF_CAPI_EXPORT uint64_t TF_NowMicros(void);
TF_CAPI_EXPORT uint64_t TF_NowSeconds(void);

typedef struct TF_ThreadOptions {
  size_t stack_size;  // 0 for the usual size.
  size_t guard_size;  // Ignored.
  int numa_node;      // Ignored.
} TF_ThreadOptions;
typedef struct TF_Thread TF_Thread;
TF_CAPI_EXPORT void TF_DefaultThreadOptions(TF_ThreadOptions* options);
// NULL if the system has no thread to give.
TF_CAPI_EXPORT TF_Thread* TF_StartThread(const TF_ThreadOptions* options, const char* name,
                                         void (*work)(void*), void* argument);
// Waits for the thread, and frees it.
TF_CAPI_EXPORT void TF_JoinThread(TF_Thread* thread);

// Opens a library for good. It is not registered as a plugin.
TF_CAPI_EXPORT void* TF_LoadSharedLibrary(const char* path, TF_Status* status);
TF_CAPI_EXPORT void* TF_GetSymbolFromLibrary(void* library, const char* name, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
