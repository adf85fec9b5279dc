// Lets a plugin write to the log of its host, with the formats of printf. Only plugins have these:
// a program cannot link to them.
#ifndef TENSORFLOW_C_LOGGING_H_
#define TENSORFLOW_C_LOGGING_H_

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

// The last three are all warnings, and none ends the program.
typedef enum TF_LogLevel { TF_INFO = 0, TF_WARNING = 1, TF_ERROR = 2, TF_FATAL = 3 } TF_LogLevel;

TF_CAPI_EXPORT void TF_Log(TF_LogLevel level, const char* format, ...);

// Details, which `tenon --verbose` shows whatever their level.
TF_CAPI_EXPORT void TF_VLog(int level, const char* format, ...);
TF_CAPI_EXPORT void TF_DVLog(int level, const char* format, ...);

#ifdef __cplusplus
}
#endif

#endif
