// Macros that the other headers share.
#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#include <stddef.h>

#ifndef TF_CAPI_EXPORT
#define TF_CAPI_EXPORT __attribute__((visibility("default")))
#endif

// A truth value in a signature or a struct. The element type is TF_BOOL.
#ifndef TF_Bool
#define TF_Bool unsigned char
#endif

// The size of a struct up to the end of one member, by which structs that grow tell their version.
#ifndef TF_OFFSET_OF_END
#define TF_OFFSET_OF_END(TYPE, MEMBER) (offsetof(TYPE, MEMBER) + sizeof(((TYPE*)0)->MEMBER))
#endif

#endif
