// Some clients include the string functions by this name.
#include "tensorflow/core/platform/ctstring.h"
