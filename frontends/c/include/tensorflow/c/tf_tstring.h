// The elements of string tensors: any bytes, not only text.
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,   // the bytes are inside the struct
  TF_TSTR_LARGE = 1,   // in memory from malloc that it owns
  TF_TSTR_OFFSET = 2,  // at a fixed distance from it
  TF_TSTR_VIEW = 3,    // in someone else's memory
  TF_TSTR_TYPE_MASK = 3,
} TF_TString_Type;

// Laid out as TensorFlow's. All zeros is the empty string.
typedef struct TF_TString {
  union {
    uint8_t bytes[24];
    void* alignment;
  } opaque;
} TF_TString;

// Makes uninitialised memory an empty string. The other functions need an initialised one.
TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);
// Frees what the string owns, and leaves it empty.
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);

TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* bytes, size_t size);
// Makes no copy: the bytes must outlive the string.
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size);

TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);
TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);

#ifdef __cplusplus
}
#endif

#include "tensorflow/core/platform/ctstring.h"

#endif
