// Assertions for the C tests. The first that fails ends the program.
#ifndef CHECK_H_
#define CHECK_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/tf_status.h"

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                                \
    }                                                                         \
  } while (0)

#define CHECK_CODE(status, code)                                                            \
  do {                                                                                      \
    if (TF_GetCode(status) != (code)) {                                                     \
      fprintf(stderr, "%s:%d: expected %s, but got %d: %s\n", __FILE__, __LINE__, #code,    \
              (int)TF_GetCode(status), TF_Message(status));                                 \
      exit(1);                                                                              \
    }                                                                                       \
  } while (0)

#define CHECK_OK(status) CHECK_CODE(status, TF_OK)

#define CHECK_TEXT(actual, expected)                                                        \
  do {                                                                                      \
    const char* text_ = (actual);                                                           \
    if (strcmp(text_, (expected)) != 0) {                                                   \
      fprintf(stderr, "%s:%d: expected \"%s\", but got \"%s\"\n", __FILE__, __LINE__,       \
              (expected), text_);                                                           \
      exit(1);                                                                              \
    }                                                                                       \
  } while (0)

#endif
